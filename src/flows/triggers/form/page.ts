import { hash } from 'node:crypto';
import type { ServerResponse } from 'node:http';
import { isObject } from '../../../common/json.ts';
import type { Upload } from '../../../plugins/author/uploads.ts';
import { isStoredId } from '../../../schema/upload.ts';
import type { FormText } from '../../interpreter/environment.ts';
import { textOf } from '../../json.ts';
import { type Answer, OWN_FIELDS } from './answer.ts';
import { type Control, labelOf, takesFiles } from './fields.ts';
import type { Mistake } from './values.ts';

const SIZE_UNITS = ['bytes', 'KB', 'MB', 'GB'];
const MAX_DETAIL_DEPTH = 8;
/** Stands for a detail that is empty. */
const NOTHING = '—';

interface FormState {
  readonly showing: string;
  /** What was sent, if anything was. */
  readonly answer?: Answer;
  /** Its secrets and files, sealed. */
  readonly kept?: string;
  readonly mistakes: readonly Mistake[];
  readonly maxFileBytes: number;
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
.buttons { display: flex; flex-wrap: wrap; gap: 0.75rem; margin: 1.5rem 0 }
button.other { background: none; color: inherit; box-shadow: inset 0 0 0 1px #777 }
.details { margin: 1.5rem 0; padding: 0.75rem 1rem; border: 1px solid #777; border-radius: 0.375rem }
dl { display: grid; grid-template-columns: fit-content(40%) 1fr; gap: 0.25rem 1rem; margin: 0 }
dt { font-weight: 600 }
dd { margin: 0; white-space: pre-line }
dd dt { font-weight: 400; font-style: italic }
dd ul { margin: 0; padding: 0; list-style: none }
dd li + li:has(dl) { margin-top: 0.375rem; padding-top: 0.375rem; border-top: 1px solid #7777 }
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

export function formOf(
  controls: readonly Control[],
  text: FormText,
  state: FormState,
): Pick<Page, 'title' | 'content'> {
  const { title = 'Form', description, details } = text;
  const { showing, kept, mistakes } = state;
  const idOf = (name: string): string => `field-${controls.findIndex((control) => control.name === name)}`;
  const links = mistakes.map(({ field, text: said }) =>
    field === undefined ? markup`<li>${said}</li>` : markup`<li><a href="#${idOf(field)}">${said}</a></li>`,
  );
  const summary = markup`<div class="problems" role="alert" tabindex="-1" autofocus>
<h2>The answer was not sent</h2><ul>${links}</ul></div>`;
  const buttons = controls.find(({ kind }) => kind === 'buttons');
  const fields = controls.map((control) => control !== buttons && fieldOf(control, idOf(control.name), state));
  const shown = detailOf(details, 0);
  const content = markup`${description && markup`<p>${description}</p>`}
${shown !== NOTHING && markup`<div class="details">${shown}</div>`}
${mistakes.length > 0 && summary}
<form method="post" action="?answer"${controls.some(takesFiles) && markup` enctype="multipart/form-data"`} novalidate>
<input type="hidden" name="${OWN_FIELDS.showing}" value="${showing}">
${kept && markup`<input type="hidden" name="${OWN_FIELDS.kept}" value="${kept}">`}
${fields}
${buttons ? buttonsOf(buttons, idOf(buttons.name)) : markup`<button>Send</button>`}
</form>`;
  return { title, content };
}

export function sizeInWords(bytes: number): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), SIZE_UNITS.length - 1);
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${SIZE_UNITS[power]}`;
}

/** Any value as text, in lists and in rows with labels. */
function detailOf(value: unknown, depth: number): Fragment {
  if (typeof value === 'boolean') return value ? 'Yes' : 'No';
  if (value === null || value === undefined || value === '') return NOTHING;
  if (!isObject(value) && !Array.isArray(value)) return typeof value === 'string' ? value : textOf(value);
  if (Object.keys(value).length === 0) return NOTHING;
  if (depth > MAX_DETAIL_DEPTH) return '…';
  if (Array.isArray(value))
    return markup`<ul>${value.map((item) => markup`<li>${detailOf(item, depth + 1)}</li>`)}</ul>`;
  const { id, name, size } = value;
  if (depth > 0 && typeof id === 'string' && isStoredId(id) && typeof name === 'string' && typeof size === 'number')
    return fileInWords({ name, size });
  const rows = Object.entries(value).map(([key, member]) => {
    // Any other key is a label already, or is data.
    const label = /^[a-z]+(?:_[a-z]+|[A-Z][a-z]+)*$/.test(key) ? labelOf(key) : key;
    return markup`<dt>${label}</dt><dd>${detailOf(member, depth + 1)}</dd>`;
  });
  return markup`<dl>${rows}</dl>`;
}

function fileInWords({ name, size }: Pick<Upload, 'name' | 'size'>): string {
  return `${name || 'A file'} (${sizeInWords(size)})`;
}

/** Enter in a field presses a form's first button, unless that is disabled. It must not choose among several. */
function buttonsOf({ name, choices }: Control, id: string): Html {
  const buttons = choices.map(
    ({ text, label }, index) =>
      markup`<button name="${name}" value="${text}"${index > 0 && markup` class="other"`}>${label}</button>`,
  );
  return markup`<div class="buttons" id="${id}">${choices.length > 1 && markup`<button disabled hidden></button>`}${buttons}</div>`;
}

function fieldOf(control: Control, id: string, state: FormState): Html {
  const { name, label, kind, choices, isRequired, isSecret } = control;
  const values = state.answer?.textsOf(name) ?? control.initial;
  const error = state.mistakes.find(({ field }) => field === name)?.text;
  const keptNote = keptNoteOf(control, state.answer);
  const hint = [
    control.hint,
    kind === 'date' && 'Year, month and day, such as 2030-01-31.',
    takesFiles(control) && `Up to ${sizeInWords(state.maxFileBytes)}${kind === 'files' ? ' in all' : ''}.`,
    keptNote,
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
    const boxes = choices.map(
      ({ text, label: shown }) =>
        markup`<label><input type="checkbox" name="${name}" value="${text}"${values.includes(text) && ' checked'}>${shown}</label>`,
    );
    return markup`<fieldset class="field" id="${id}"${described}><legend>${label}</legend>${notes}${boxes}</fieldset>`;
  }
  const attributes = markup`id="${id}" name="${name}"${described}${error && markup` aria-invalid="true"`}`;
  if (kind === 'checkbox') {
    const box = markup`<input type="checkbox" ${attributes} value="true"${values.includes('true') && ' checked'}>`;
    return markup`<div class="field"><label>${box}${label}</label>${notes}</div>`;
  }
  const required = isRequired && !keptNote && ' required';
  const input = inputOf(control, markup`${attributes}${required}`, isSecret ? '' : (values[0] ?? ''));
  const drop =
    keptNote &&
    !isRequired &&
    markup`<label><input type="checkbox" name="${OWN_FIELDS.dropped}" value="${name}">Leave it out</label>`;
  const caption = markup`<label for="${id}">${label}${!isRequired && markup` <span>(optional)</span>`}</label>`;
  return markup`<div class="field">${caption}${notes}${input}${drop}</div>`;
}

/** Says what the page holds for a field and cannot put back in it. */
function keptNoteOf(control: Control, answer: Answer | undefined): string | false {
  const { name, isSecret } = control;
  if (!answer) return false;
  if (!takesFiles(control))
    return (
      isSecret &&
      answer.textsOf(name).length > 0 &&
      'What you typed is kept, and not shown. Type here only to replace it.'
    );
  const files = answer.filesOf(name);
  const named = isSecret ? 'What you chose is kept' : `Kept: ${files.map(fileInWords).join(', ')}`;
  return files.length > 0 && `${named}. Choose here only to replace ${files.length > 1 ? 'them' : 'it'}.`;
}

function inputOf({ kind, choices, isSecret, accept }: Control, attributes: Html, value: string): Html {
  if (kind === 'file' || kind === 'files')
    return markup`<input type="file" ${attributes}${accept && markup` accept="${accept}"`}${kind === 'files' && ' multiple'}>`;
  if (kind === 'select') {
    const options = choices.map(
      ({ text, label }) => markup`<option value="${text}"${text === value && ' selected'}>${label}</option>`,
    );
    return markup`<select ${attributes}><option value="">Choose one</option>${options}</select>`;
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
