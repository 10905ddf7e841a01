import { childPointer } from '../../../schema/pointer.ts';
import type { Violation } from '../../../schema/violation.ts';
import type { Control } from './controls.ts';
import { type Html, markup } from './html.ts';

/** The hidden field that tells one showing of a page from another. */
export const SHOWING = '.showing';

export interface Filling {
  readonly showing: string;
  /** What was sent, if anything was. */
  readonly sent?: URLSearchParams;
  readonly violations: readonly Violation[];
}

export function formOf(controls: readonly Control[], description: string | undefined, filling: Filling): Html {
  const { showing, sent, violations } = filling;
  const errors = violations.map(({ path, message }) => {
    const index = controls.findIndex(({ name }) => `${path}/`.startsWith(`${childPointer('', name)}/`));
    return { index, text: `${controls[index]?.label ?? 'The answer'} ${message}` };
  });
  const links = errors.map(({ index, text }) =>
    index < 0 ? markup`<li>${text}</li>` : markup`<li><a href="#${idOf(index)}">${text}</a></li>`,
  );
  const summary = markup`<div class="problems" role="alert" tabindex="-1" autofocus>
<h2>The answer was not sent</h2><ul>${links}</ul></div>`;
  const fields = controls.map((control, index) => {
    const values = sent?.getAll(control.name) ?? control.initial;
    return fieldOf(control, idOf(index), values, errors.find((error) => error.index === index)?.text);
  });
  return markup`${description && markup`<p>${description}</p>`}${errors.length > 0 && summary}
<form method="post" novalidate>
<input type="hidden" name="${SHOWING}" value="${showing}">
${fields}
<button>Send</button>
</form>`;
}

function idOf(index: number): string {
  return `field-${index}`;
}

function fieldOf(control: Control, id: string, values: readonly string[], error: string | undefined): Html {
  const { name, label, hint, kind, options, isRequired } = control;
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
  const input = inputOf(control, markup`${attributes}${isRequired && ' required'}`, values[0] ?? '');
  const caption = markup`<label for="${id}">${label}${!isRequired && markup` <span>(optional)</span>`}</label>`;
  return markup`<div class="field">${caption}${notes}${input}</div>`;
}

function inputOf({ kind, options }: Control, attributes: Html, value: string): Html {
  // A parser drops one line break after the tag, which must not be the value's own.
  if (kind === 'textarea') return markup`<textarea ${attributes} rows="5">\n${value}</textarea>`;
  if (kind === 'select') {
    const choices = options.map(
      (option) => markup`<option value="${option}"${option === value && ' selected'}>${option}</option>`,
    );
    return markup`<select ${attributes}><option value="">Choose one</option>${choices}</select>`;
  }
  const step = kind === 'number' && markup` step="any"`;
  return markup`<input type="${kind}" ${attributes}${step} value="${kind !== 'password' && value}">`;
}
