import { randomUUID } from 'node:crypto';
import type { ServerResponse } from 'node:http';
import { CallError } from '../../../envelope/call-error.ts';
import type { Schema } from '../../../schema/contract.ts';
import type { Violation } from '../../../schema/violation.ts';
import { suggest } from '../../compiler/problems.ts';
import type { Question } from '../../interpreter/form.ts';
import { rawBody } from '../../public/raw-body.ts';
import type { Arrival } from '../../public/router.ts';
import { type Field, PartReader } from '../route/fields.ts';
import { type Control, controlsOf } from './controls.ts';
import { markup, sendPage } from './html.ts';
import { formOf, SHOWING } from './page.ts';

export const FORMS_PATH = '_forms';
export const FORM_METHODS = ['GET', 'POST'];

const MAX_ANSWER_BYTES = 256 * 1024;
const MAX_STRANGERS = 10;
const MAX_NAME_LENGTH = 100;

const NOTICES = {
  taken: [200, 'Thank you', 'Your answer has been received.'],
  repeat: [409, 'Already answered', 'This form has had its answer, and takes no other.'],
  closed: [404, 'This form is not open', 'It has been answered or has closed, or the link is incomplete.'],
  tooLarge: [413, 'The answer is too long', 'Go back, shorten it and send it again.'],
  notAForm: [415, 'The answer was not sent', 'Send its fields as application/x-www-form-urlencoded, as the page does.'],
  unavailable: [503, 'Please try again', 'The service cannot be reached just now. Reload this page in a moment.'],
} as const;

export interface Form extends Omit<Question, 'label'> {
  /** False when this showing of the form, or the form, has been answered before. */
  submit(values: unknown, showing: string): Promise<boolean>;
}

const REFUSALS: Partial<Record<CallError['code'], 'tooLarge' | 'notAForm'>> = {
  'too-large': 'tooLarge',
  'unsupported-encoding': 'notAForm',
};

/** Shows a form, or takes its answer. `find` gives undefined for a form that is not open. */
export function serveForm(arrival: Arrival, find: () => Promise<Form | undefined>): void {
  find()
    .then((form) => (form ? serve(arrival, form) : notify(arrival.response, 'closed')))
    .catch(({ code }: CallError) => notify(arrival.response, REFUSALS[code] ?? 'unavailable'));
}

async function serve({ request, response }: Arrival, form: Form): Promise<void> {
  const { schema, title = 'Form', description } = form;
  const controls = controlsOf(schema);
  if (request.method !== 'POST')
    return sendPage(response, 200, title, formOf(controls, description, { showing: randomUUID(), violations: [] }));

  const bytes = await rawBody(request, MAX_ANSWER_BYTES);
  const text = bytes.toString();
  if (!isFields(request.headers['content-type'], text)) return notify(response, 'notAForm');
  const sent = new URLSearchParams(text);
  const showing = sent.get(SHOWING) || randomUUID();
  const values = valuesIn(sent, controls, schema);
  if (!(values instanceof CallError))
    return notify(response, (await form.submit(values, showing)) ? 'taken' : 'repeat');
  sendPage(response, 400, title, formOf(controls, description, { showing, sent, violations: values.violations }));
}

/** Any other body would be read as a form that was left blank, and use up its answer. `curl -d` calls JSON a form. */
function isFields(contentType: string | undefined, text: string): boolean {
  return text === '' || (/^application\/x-www-form-urlencoded/i.test(contentType ?? '') && !/^\s*[{[]/.test(text));
}

/** A field that is left empty is missing, and a box that is not ticked is false. */
function valuesIn(sent: URLSearchParams, controls: readonly Control[], schema: Schema): unknown {
  const violations = strangersIn(sent, controls);
  if (violations.length > 0)
    return new CallError({ code: 'bad-input', message: 'the answer does not fit', violations });
  const fields = controls.flatMap(({ name, kind }): Field[] => {
    const given = sent.getAll(name).filter((value) => value !== '');
    if (kind === 'checkbox' && given.length === 0) return [[name, 'false']];
    return given.map((value) => [name, value.replaceAll('\r\n', '\n')]);
  });
  const lists = controls.filter(({ kind, name }) => kind === 'checkboxes' && !sent.has(name));
  try {
    return new PartReader('body', schema).fromFields(fields, Object.fromEntries(lists.map(({ name }) => [name, []])));
  } catch (error) {
    if (error instanceof CallError) return error;
    throw error;
  }
}

/** A form takes one answer, and a misspelt box would count as not ticked, so a field that the page lacks is refused. */
function strangersIn(sent: URLSearchParams, controls: readonly Control[]): Violation[] {
  const names = controls.map(({ name }) => name);
  const strangers = [...new Set(sent.keys())].filter((name) => name !== SHOWING && !names.includes(name));
  return strangers.slice(0, MAX_STRANGERS).map((stranger) => {
    const name = stranger.slice(0, MAX_NAME_LENGTH);
    return { path: '', message: `has the field ${name}, which this form lacks. ${suggest(name, names, 'fields')}` };
  });
}

function notify(response: ServerResponse, notice: keyof typeof NOTICES): void {
  const [status, title, text] = NOTICES[notice];
  sendPage(response, status, title, markup`<p>${text}</p>`);
}
