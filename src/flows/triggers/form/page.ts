import { childPointer } from '../../../schema/pointer.ts';
import type { Violation } from '../../../schema/violation.ts';
import { type Answer, OWN_FIELDS } from './answer.ts';
import type { Control } from './controls.ts';
import { type Html, markup } from './html.ts';

export interface Filling {
  readonly showing: string;
  /** What was sent, if anything was. */
  readonly answer?: Answer;
  /** Its secrets, sealed. */
  readonly kept?: string;
  readonly violations: readonly Violation[];
}

export function formOf(controls: readonly Control[], description: string | undefined, filling: Filling): Html {
  const { showing, answer, kept, violations } = filling;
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
