import { hash } from 'node:crypto';
import type { ServerResponse } from 'node:http';
import { childPointer } from '../../../common/pointer.ts';
import type { Violation } from '../../../schema/contract.ts';
import { type Answer, type Control, OWN_FIELDS } from './answer.ts';

interface FormState {
  readonly showing: string;
  /** What was sent, if anything was. */
  readonly answer?: Answer;
  /** Its secrets, sealed. */
  readonly kept?: string;
  readonly violations: readonly Violation[];
}

/** Markup, as against text, which is escaped wherever it is put. */
class Html {
  readonly source: string;

  constructor(source: string) {
    this.source = source;
  }
}

type Fragment = Html | string | false | undefined | readonly Fragment[];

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

export function formOf(controls: readonly Control[], description: string | undefined, state: FormState): Html {
  const { showing, answer, kept, violations } = state;
  const errors = violations.map(({ path, message }) => {
    const index = controls.findIndex(({ name }) => `${path}/`.startsWith(`${childPointer('', name)}/`));
    // Whatever is typed is text, so the type that came tells the reader nothing.
    return { index, text: `${controls[index]?.label ?? 'The answer'} ${message.replace(/, not a string$/, '')}` };
  });
  const links = errors.map(({ index, text }) =>
    index < 0 ? markup`<li>${text}</li>` : markup`<li><a href="#${idOf(index)}">${text}</a></li>`,
  );
  const summary = markup`<div class="problems" role="alert" tabindex="-1" autofocus>
<h2>The answer was not sent</h2><ul>${links}</ul></div>`;
  const fields = controls.map((control, index) => {
    const values = answer?.textsOf(control.name) ?? control.initial;
    return fieldOf(control, idOf(index), values, errors.find((error) => error.index === index)?.text);
  });
  return markup`${description && markup`<p>${description}</p>`}${errors.length > 0 && summary}
<form method="post" action="?answer" novalidate>
<input type="hidden" name="${OWN_FIELDS.showing}" value="${showing}">
${kept && markup`<input type="hidden" name="${OWN_FIELDS.kept}" value="${kept}">`}
${fields}
<button>Send</button>
</form>`;
}

function idOf(index: number): string {
  return `field-${index}`;
}

function fieldOf(control: Control, id: string, values: readonly string[], error: string | undefined): Html {
  const { name, label, kind, options, isRequired, isSecret } = control;
  const isKept = isSecret && values.length > 0;
  const hint = [
    control.hint,
    kind === 'date' && 'Year, month and day, such as 2030-01-31.',
    isKept && 'What you typed is kept, and not shown. Type here only to replace it.',
  ]
    .filter(Boolean)
    .join('\n');
  const notes = [
    hint && markup`<p id="${id}-hint">${hint}</p>`,
    error && markup`<p id="${id}-error" class="error">${error}</p>`,
  ];
  const noteIds = [hint && `${id}-hint`, error && `${id}-error`].filter(Boolean).join(' ');
  const described = noteIds && markup` aria-describedby="${noteIds}"`;
  if (kind === 'checkboxes') {
    const boxes = options.map(
      (option) =>
        markup`<label><input type="checkbox" name="${name}" value="${option}"${values.includes(option) && ' checked'}>${option}</label>`,
    );
    return markup`<fieldset class="field" id="${id}"${described}><legend>${label}</legend>${notes}${boxes}</fieldset>`;
  }
  const attributes = markup`id="${id}" name="${name}"${described}${error && markup` aria-invalid="true"`}`;
  if (kind === 'checkbox') {
    const box = markup`<input type="checkbox" ${attributes} value="true"${values.includes('true') && ' checked'}>`;
    return markup`<div class="field"><label>${box}${label}</label>${notes}</div>`;
  }
  const input = inputOf(control, markup`${attributes}${isRequired && ' required'}`, isSecret ? '' : (values[0] ?? ''));
  const drop =
    isKept &&
    !isRequired &&
    markup`<label><input type="checkbox" name="${OWN_FIELDS.dropped}" value="${name}">Leave it out</label>`;
  const caption = markup`<label for="${id}">${label}${!isRequired && markup` <span>(optional)</span>`}</label>`;
  return markup`<div class="field">${caption}${notes}${input}${drop}</div>`;
}

function inputOf({ kind, options, isSecret }: Control, attributes: Html, value: string): Html {
  if (kind === 'select') {
    const choices = options.map(
      (option) => markup`<option value="${option}"${option === value && ' selected'}>${option}</option>`,
    );
    return markup`<select ${attributes}><option value="">Choose one</option>${choices}</select>`;
  }
  // An `input` drops line breaks.
  if (kind === 'textarea' || /[\r\n]/.test(value)) {
    const masked = isSecret && markup` class="secret" autocomplete="off" spellcheck="false"`;
    // A parser drops one line break after the tag, which must not be the value's own.
    return markup`<textarea ${attributes}${masked} rows="5">\n${value}</textarea>`;
  }
  // The types `number` and `date` swallow keys, and send nothing for what they cannot read, so the host reads the text.
  const type = isSecret ? 'password' : kind === 'email' || kind === 'url' ? kind : 'text';
  return markup`<input type="${type}" ${attributes} value="${value}">`;
}

export function markup(literals: TemplateStringsArray, ...parts: Fragment[]): Html {
  return new Html(literals.reduce((source, literal, index) => source + sourceOf(parts[index - 1]) + literal));
}

function sourceOf(part: Fragment): string {
  if (typeof part === 'string') return part.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
  if (part instanceof Html) return part.source;
  return part ? part.map(sourceOf).join('') : '';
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
