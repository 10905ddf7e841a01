// Shows a form at its link, and takes each answer once.
//
// A page holds a random `.showing`, and an answer's id is a digest of that and its values. So a double click or a reload
// sends the same id, while other values or a new visit give another. For Back to send the same id too, the browser has
// to show the page that it had, which it takes from its cache. It keeps one page for an address and drops it on a POST
// there, so each visit gets an address of its own, and the answer goes to another.
import { randomUUID } from 'node:crypto';
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Failure } from '../../../common/failure.ts';
import type { Schema } from '../../../schema/contract.ts';
import type { FormEnd, FormText } from '../../interpreter/environment.ts';
import type { RoutedRequest } from '../../public/router.ts';
import { Answer, type AnswerStore } from './answer.ts';
import { type Control, controlsOf, takesFiles } from './fields.ts';
import { formOf, markup, sendPage, sizeInWords } from './page.ts';
import { decodeAnswer, firstForEachField, type Mistake, mistakeIn } from './values.ts';

/** As for a route. */
const DEFAULT_MAX_BODY = 16 * 1024 * 1024;
const VISIT = 'visit';
/** Back leaves secret fields empty. This cookie holds the id that the last answer has without its secrets. */
const SENT_COOKIE = 'riser-sent';

const NOT_TAKEN = 'What you just sent was not taken.';
const TOO_LONG = 'The answer has too much text. Shorten it.';
const NOT_REACHED = 'The service cannot be reached just now. Wait a moment, and send it again.';

type Notice = readonly [status: number, title: string, text: string];

const ENDS: Readonly<Record<FormEnd | 'unknown', Notice>> = {
  answered: [404, 'Already answered', 'This form has had its answer, and takes no other.'],
  'timed-out': [404, 'This form has expired', 'The time to answer it has run out.'],
  withdrawn: [404, 'This form has been withdrawn', 'It no longer needs an answer.'],
  unknown: [
    404,
    'This form is not open',
    'It is closed for now, or the link is incomplete or has been replaced. Try later, or ask whoever sent it.',
  ],
};

const NOT_SENT = 'The answer was not sent';
const DAMAGED: Notice = [400, NOT_SENT, 'It did not arrive as the page of this form sends it. Open the link again.'];

const REFUSALS: Partial<Record<Failure['code'], Notice>> = {
  'too-large': [413, 'The answer is too large', 'Go back, shorten it or choose smaller files, and send it again.'],
  'unsupported-encoding': [415, NOT_SENT, 'Send its fields as the page does: URL-encoded, or as a multipart form.'],
  'method-not-allowed': [405, 'This link is a form', 'Open it in a browser.'],
  'bad-input': DAMAGED,
  'bad-request': DAMAGED,
  'not-found': ENDS.unknown,
};

export interface Form {
  readonly schema: Schema;
  readonly maxBodyBytes?: number;
  /** Set once it takes no more answers. */
  readonly end?: FormEnd;
  /** What its pages say, fit to show. */
  text(): Promise<FormText>;
  /** `repeat` if an answer with this id has been taken, and `closed` if the form takes no more. */
  submit(values: unknown, id: string): Promise<'taken' | 'repeat' | 'closed'>;
}

/** What a link leads to. */
export interface FormLink {
  readonly token: string;
  readonly store: AnswerStore;
  readonly takesManyAnswers?: boolean;
  /** Gives undefined if nothing is known of such a form. */
  find(): Promise<Form | undefined>;
  /** Whether the form took the answer with this id before it closed. */
  hasTaken?(id: string): Promise<boolean>;
}

/** Shows a form, or takes its answer. */
export function serveForm(routed: RoutedRequest, link: FormLink): void {
  (routed.request.method === 'POST' ? take : show)(routed, link)
    .catch((failure: Failure) => refuseWithPage(routed.response, failure))
    .catch(() => routed.response.destroy());
}

/** Tells a person of a failure. Whatever is not the request's fault is taken to pass. */
export function refuseWithPage(response: ServerResponse, failure: Failure): void {
  const isAnswer = response.req.method === 'POST';
  const refusal = REFUSALS[failure.code];
  if (refusal === ENDS.unknown) return tellEnd(response, undefined);
  if (refusal) return tell(response, refusal);
  if (failure.code === 'stopping') response.setHeader('connection', 'close');
  response.setHeader('retry-after', Math.ceil((failure.retryAfterMs ?? 1000) / 1000));
  const advice = isAnswer
    ? 'What you filled in is not lost: reload this page in a moment, and agree to send it again.'
    : 'Reload this page in a moment.';
  tell(response, [503, 'Please try again', `The service cannot be reached just now. ${advice}`]);
}

async function show({ request, response, search }: RoutedRequest, link: FormLink): Promise<void> {
  if (request.headers.accept?.includes('text/html') && !new URLSearchParams(search).has(VISIT))
    return void response.writeHead(303, { location: `?${VISIT}=${randomUUID()}`, 'cache-control': 'no-store' }).end();
  const form = await link.find();
  if (!form || form.end) return tellEnd(response, form);
  const controls = controlsOf(form.schema);
  const state = { showing: randomUUID(), mistakes: [], maxFileBytes: maxFileBytesOf(form, controls) };
  sendPage(response, { status: 200, ...formOf(controls, await form.text(), state), isKeptForBack: true });
}

async function take({ request, response }: RoutedRequest, link: FormLink): Promise<void> {
  const { token, store, takesManyAnswers } = link;
  const form = await link.find();
  if (!form) return tellEnd(response, form);
  const controls = controlsOf(form.schema);
  const maxFileBytes = maxFileBytesOf(form, controls);
  const key = request.headers['idempotency-key'] as string | undefined;
  const answer = new Answer({ token, store, maxFileBytes, showing: key || (takesManyAnswers ? randomUUID() : 'only') });
  let needsFiles = false;
  try {
    await answer.read(request);
    needsFiles = await settle(response, { link, form, controls, answer, maxFileBytes });
  } finally {
    await answer.close(needsFiles ? controls.filter(takesFiles).map(({ name }) => name) : []);
  }
}

interface Submission {
  readonly link: FormLink;
  readonly form: Form;
  readonly controls: readonly Control[];
  readonly answer: Answer;
  readonly maxFileBytes: number;
}

/** Answers the request. Gives whether a run, or the page that is sent back, may need the answer's files. */
async function settle(response: ServerResponse, submission: Submission): Promise<boolean> {
  const { link, form, answer } = submission;
  const id = answer.idWithout();
  const isRepeat = hasCookie(response.req, `${SENT_COOKIE}=${id}`) || (form.end && (await link.hasTaken?.(id)));
  if (isRepeat) await thank(response, submission, true);
  else if (form.end) tellEnd(response, form);
  if (isRepeat || form.end) return false;

  const { values, mistakes, status } = await check(submission);
  if (mistakes.length > 0) return showAgain(response, submission, status, mistakes);
  const outcome = await form.submit(values, id).catch(() => undefined);
  // The answer may have been taken all the same. Sent again from this page, it has the same id.
  if (!outcome) return showAgain(response, submission, 503, [{ text: NOT_REACHED }]);
  if (outcome === 'closed') {
    const ended = await link.find();
    if (await link.hasTaken?.(id)) await thank(response, submission, true);
    else tellEnd(response, ended, ended?.end === 'answered' ? 409 : undefined);
    return false;
  }
  const secrets = secretsIn(submission);
  if (secrets.length > 0)
    response.setHeader('set-cookie', `${SENT_COOKIE}=${answer.idWithout(secrets)}; HttpOnly; SameSite=Strict`);
  await thank(response, submission, outcome === 'repeat');
  // A repeat may be the same request, which Temporal's client has sent twice.
  return true;
}

async function check({
  form,
  controls,
  answer,
  maxFileBytes,
}: Submission): Promise<{ values?: unknown; mistakes: Mistake[]; status: number }> {
  if (answer.isTooLong) return { mistakes: [{ text: TOO_LONG }], status: 413 };
  const tooLarge = `is too large. The files of this form may come to ${sizeInWords(maxFileBytes)}`;
  const lost: Mistake[] = [];
  const strays: [string, object][] = [];
  for (const [name, why] of answer.lostFiles) {
    const control = controls.find((each) => each.name === name && takesFiles(each));
    if (control) lost.push(mistakeIn(control, why === 'expired' ? 'is no longer kept. Choose it again' : tooLarge));
    else strays.push([name, {}]);
  }
  const { values, mistakes } = await decodeAnswer(form.schema, [...answer.fields, ...strays]);
  const isTooLarge = lost.some(({ field }) => answer.lostFiles.get(field!) === 'too-large');
  return { values, mistakes: firstForEachField([...lost, ...mistakes], controls), status: isTooLarge ? 413 : 400 };
}

async function showAgain(
  response: ServerResponse,
  submission: Submission,
  status: number,
  mistakes: readonly Mistake[],
): Promise<true> {
  const { form, controls, answer, maxFileBytes } = submission;
  const withFiles = controls.filter((control) => takesFiles(control) && answer.filesOf(control.name).length > 0);
  const names = [...secretsIn(submission), ...withFiles.map(({ name }) => name)];
  const kept = names.length > 0 ? answer.sealed(names) : undefined;
  const state = { showing: answer.showing, answer, kept, mistakes, maxFileBytes };
  await form.text().then(
    (text) => sendPage(response, { status, ...formOf(controls, text, state), isKeptForBack: !kept }),
    (failure: Failure) => refuseWithPage(response, failure),
  );
  return true;
}

async function thank(response: ServerResponse, submission: Submission, isRepeat: boolean): Promise<void> {
  const { link, form, controls, answer } = submission;
  // The answer has been taken, which the page must say even if the form's own text cannot be had.
  const { afterwards } = await form.text().catch((): FormText => ({}));
  const buttons = controls.find(({ kind }) => kind === 'buttons');
  const pressed = buttons?.choices.find(({ text }) => answer.textsOf(buttons.name).includes(text));
  const lines = [
    isRepeat
      ? 'Your answer had already been received. It counts once.'
      : !afterwards && 'Your answer has been received.',
    pressed && `You chose: ${pressed.label}`,
    afterwards,
  ];
  const another = link.takesManyAnswers && markup`<p><a href="?">Send another answer</a></p>`;
  const content = markup`${lines.map((line) => line && markup`<p>${line}</p>`)}${another}`;
  sendPage(response, { status: 200, title: 'Thank you', content, isKeptForBack: true });
}

function tellEnd(response: ServerResponse, form: Form | undefined, status?: number): void {
  const [usual, title, text] = ENDS[form?.end ?? 'unknown'];
  tell(response, [status ?? usual, title, response.req.method === 'POST' ? `${text} ${NOT_TAKEN}` : text]);
}

function tell(response: ServerResponse, [status, title, text]: Notice): void {
  sendPage(response, { status, title, content: markup`<p>${text}</p>` });
}

function maxFileBytesOf({ maxBodyBytes = DEFAULT_MAX_BODY }: Form, controls: readonly Control[]): number {
  return controls.some(takesFiles) ? maxBodyBytes : 0;
}

/** The secret fields that something was typed in. */
function secretsIn({ controls, answer }: Submission): string[] {
  return controls.filter(({ name, isSecret }) => isSecret && answer.textsOf(name).length > 0).map(({ name }) => name);
}

function hasCookie({ headers }: IncomingMessage, cookie: string): boolean {
  return headers.cookie?.split('; ').includes(cookie) ?? false;
}
