import { hash } from 'node:crypto';
import type { ServerResponse } from 'node:http';

/** Markup, as against text, which is escaped wherever it is put. */
export class Html {
  readonly source: string;

  constructor(source: string) {
    this.source = source;
  }
}

type Part = Html | string | false | undefined | readonly Part[];

export function markup(literals: TemplateStringsArray, ...parts: Part[]): Html {
  return new Html(literals.reduce((source, literal, index) => source + sourceOf(parts[index - 1]) + literal));
}

function sourceOf(part: Part): string {
  if (typeof part === 'string') return part.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
  if (part instanceof Html) return part.source;
  return part ? part.map(sourceOf).join('') : '';
}

const STYLE = `
:root { color-scheme: light dark; --bad: light-dark(#b3261e, #ffb4ab); font: 1rem/1.5 system-ui, sans-serif }
body { margin: 0; background: Canvas; color: CanvasText }
main { max-width: 36rem; margin: 3rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.75rem; line-height: 1.2 }
p { white-space: pre-line }
.field { margin: 1.5rem 0; padding: 0; border: 0 }
.field p { margin: 0.125rem 0 }
label, legend { display: block; padding: 0; font-weight: 600 }
fieldset label, label span, input + label, textarea + label { font-weight: 400 }
input, select, textarea, button { box-sizing: border-box; font: inherit; border-radius: 0.375rem }
input:not([type=checkbox]), select, textarea { width: 100%; margin-top: 0.25rem; padding: 0.5rem; border: 1px solid #777 }
[type=checkbox] { width: 1.25rem; height: 1.25rem; margin: 0.375rem 0.5rem 0.375rem 0; vertical-align: middle }
.secret { -webkit-text-security: disc }
[aria-invalid=true] { outline: 2px solid var(--bad) }
:focus-visible { outline: 3px solid #3b82f6; outline-offset: 2px }
button { padding: 0.625rem 1.5rem; border: 0; background: #1d4ed8; color: #fff; font-weight: 600; cursor: pointer }
.error, .problems a { color: var(--bad); font-weight: 600 }
.problems { padding: 0 1rem; border: 2px solid var(--bad); border-radius: 0.375rem }
.problems h2 { font-size: 1.125rem }
.problems li { margin: 0.5rem 0 }
`;

/** A page runs no script, and its address, which is a secret, is not passed on. */
const HEADERS = {
  'content-type': 'text/html; charset=utf-8',
  'content-security-policy': `default-src 'none'; style-src 'sha256-${hash('sha256', STYLE, 'base64')}'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'`,
  'referrer-policy': 'no-referrer',
  'x-content-type-options': 'nosniff',
  'x-robots-tag': 'noindex',
};

interface Page {
  readonly status: number;
  readonly title: string;
  readonly content: Html;
  /** The browser may keep it to show on Back. A new visit asks for it again. */
  readonly isKeptForBack?: boolean;
}

export function sendPage(response: ServerResponse, { status, title, content, isKeptForBack }: Page): void {
  const { source } = markup`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${title}</title>
<style>${new Html(STYLE)}</style>
</head>
<body><main><h1>${title}</h1>${content}</main></body>
</html>`;
  const caching = isKeptForBack ? 'private, max-age=0' : 'no-store';
  response
    .writeHead(status, { ...HEADERS, 'cache-control': caching, 'content-length': Buffer.byteLength(source) })
    .end(source);
}
