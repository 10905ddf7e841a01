// Serves the forms of triggers and of steps, and takes each answer once.
//
// A page holds a random `.showing`, and an answer's id is a digest of that and its values. So a double click or a reload
// sends the same id, while other values or a new visit give another. For Back to send the same id too, the browser has
// to show the page that it had, which it takes from its cache. It keeps one page for an address and drops it on a POST
// there, so each visit gets an address of its own, and the answer goes to another.
import { randomBytes, randomUUID } from 'node:crypto';
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Payload } from '@temporalio/common';
import type * as z from 'zod';
import type { CallError } from '../../../common/failure.ts';
import { tokenCheck } from '../../../common/tokens.ts';
import type { Temporal } from '../../../host/temporal.ts';
import { schema, text } from '../../../plugins/descriptor/format.ts';
import type { Schema } from '../../../schema/contract.ts';
import { ignoringMissing, read, send } from '../../../temporal/requests.ts';
import type { Question } from '../../interpreter/environment.ts';
import { keyed } from '../../problems.ts';
import { rawBody } from '../../public/requests.ts';
import type { Endpoint, RoutedRequest } from '../../public/router.ts';
import type { AskedForm, Link } from '../../runs/recorded/messages.ts';
import { fromPayload, isRunOf, MESSAGES, toPayload } from '../../runs/recorded/protocol.ts';
import { embeddedAt, eventSchemaOf } from '../event-schema.ts';
import type { Services, TriggerKind } from '../trigger.ts';
import { Answer, controlsOf } from './answer.ts';
import { formOf, markup, sendPage } from './page.ts';

const FORMS_PATH = '_forms';
const FORM_METHODS = ['GET', 'POST'];

const MAX_ANSWER_BYTES = 256 * 1024;
const VISIT = 'visit';
/** Back leaves secret fields empty. This cookie holds the id that the last answer has without its secrets. */
const SENT_COOKIE = 'riser-sent';

const NOTICES = {
  taken: [200, 'Thank you', 'Your answer has been received.'],
  repeat: [200, 'Thank you', 'Your answer had already been received. It counts once.'],
  second: [409, 'Already answered', 'This form has had its answer, so the one that you just sent was not taken.'],
  closed: [404, 'This form is not open', 'It has been answered or has closed, or the link is incomplete.'],
  late: [
    404,
    'This form is not open',
    'What you just sent was not taken. The form has had its answer or has closed, or the link is incomplete.',
  ],
  tooLarge: [413, 'The answer is too long', 'Go back, shorten it and send it again.'],
  notAForm: [415, 'The answer was not sent', 'Send its fields as application/x-www-form-urlencoded, as the page does.'],
  damaged: [400, 'The answer was not sent', 'It did not come from the page of this form. Open the link again.'],
  unavailable: [503, 'Please try again', 'The service cannot be reached just now. Reload this page in a moment.'],
} as const;

type Notice = keyof typeof NOTICES;

interface Form extends Omit<Question, 'label'> {
  /** `repeat` if an answer with this id has been taken, and `second` if the form takes no more. */
  submit(values: unknown, id: string): Promise<'taken' | 'repeat' | 'second'>;
}

/** What a link leads to. */
interface FormLink {
  readonly token: string;
  readonly takesManyAnswers?: boolean;
  /** Gives undefined for a form that is not open. */
  find(): Promise<Form | undefined>;
  /** Whether the form took the answer with this id before it closed. */
  hasTaken?(id: string): Promise<boolean>;
}

const REFUSALS: Partial<Record<CallError['code'], Notice>> = {
  'too-large': 'tooLarge',
  'unsupported-encoding': 'notAForm',
  'bad-input': 'damaged',
};

const format = keyed({
  schema: schema.describe('A JSON Schema of an object, or the path of one. Each property is a field of the page.'),
  title: text.optional(),
  description: text.optional().describe('Stands above the fields.'),
}).describe('Fires with the values of a page that is made from a schema, at a link that cannot be guessed.');

export const formTrigger: TriggerKind<z.output<typeof format>> = {
  format,
  schemas: ['schema'],
  declare({ schema }) {
    controlsOf(schema as Schema);
    return { event: eventSchemaOf({ values: embeddedAt(schema, 'properties/values') }, ['values']) };
  },
  secretPath: (token) => `${FORMS_PATH}/${token}`,
  prepare({ settings, launcher, token }, { router }) {
    const form: Form = {
      ...settings,
      schema: settings.schema as Schema,
      submit: async (values, key) => ((await launcher.start({ values }, { key }).started) ? 'taken' : 'repeat'),
    };
    const link: FormLink = { token: token!, takesManyAnswers: true, find: () => Promise.resolve(form) };
    const handle = (routed: RoutedRequest): void => serveForm(routed, link);
    return () => router.add({ methods: FORM_METHODS, path: `${FORMS_PATH}/${token}`, handle });
  },
};

export function newToken(): string {
  return randomBytes(24).toString('base64url');
}

/** The link of a form step names the run, and holds a token that only the run knows, so any host can serve it. */
export function linkTo(base: string, runId: string): Link {
  const token = newToken();
  return { token, url: `${base}/${FORMS_PATH}/${Buffer.from(runId).toString('base64url')}/${token}` };
}

export function formStepsEndpoint({ settings, temporal }: Pick<Services, 'settings' | 'temporal'>): Endpoint {
  const handle = (routed: RoutedRequest): void => {
    const [, run = '', token = ''] = routed.segments;
    const id = Buffer.from(run, 'base64url').toString();
    const isOwnRun = isRunOf(settings.service, id);
    serveForm(routed, {
      token,
      find: async () => (isOwnRun ? findAsked(temporal, id, token) : undefined),
      hasTaken: async (answer) => isOwnRun && hasTaken(temporal, id, answer),
    });
  };
  return { methods: FORM_METHODS, path: `${FORMS_PATH}/{run}/{token}`, handle };
}

/** The forms that a run is waiting for. */
export async function openForms(temporal: Temporal, id: string): Promise<AskedForm[]> {
  const server = temporal.server();
  const handle = server.client.workflow.getHandle(id);
  const ask = async (): Promise<AskedForm[]> =>
    (await handle.describe()).status.name === 'RUNNING' ? fromPayload(await handle.query<Payload>(MESSAGES.forms)) : [];
  return (await read(server, () => ask().catch(ignoringMissing))) ?? [];
}

async function findAsked(temporal: Temporal, id: string, token: string): Promise<Form | undefined> {
  const asked = (await openForms(temporal, id)).find((form) => tokenCheck([form.token])(token));
  const submit: Form['submit'] = async (values, updateId) => {
    const server = temporal.server();
    const args: [Payload] = [toPayload({ token, values })];
    const answer = (): Promise<Payload> =>
      server.client.workflow.getHandle(id).executeUpdate(MESSAGES.answer, { args, updateId });
    const isTaken = await send(server, () => answer().then(fromPayload<boolean>, ignoringMissing), 'reload the page');
    return isTaken ? 'taken' : 'second';
  };
  return asked && { ...asked, submit };
}

/** An answer's id is that of its update, whose outcome Temporal keeps for as long as it keeps the run. */
async function hasTaken(temporal: Temporal, id: string, updateId: string): Promise<boolean> {
  const server = temporal.server();
  const update = server.client.workflow.getHandle(id).getUpdateHandle<Payload>(updateId);
  return (await read(server, () => update.result().then(fromPayload<boolean>, ignoringMissing))) ?? false;
}

/** Shows a form, or takes its answer. */
export function serveForm(routed: RoutedRequest, link: FormLink): void {
  (routed.request.method === 'POST' ? take : show)(routed, link)
    .catch(({ code }: CallError) => REFUSALS[code] ?? 'unavailable')
    .then((notice) => notice && notify(routed.response, notice, link))
    .catch(() => routed.response.destroy());
}

async function show({ request, response, search }: RoutedRequest, link: FormLink): Promise<Notice | void> {
  if (request.headers.accept?.includes('text/html') && !new URLSearchParams(search).has(VISIT))
    return void response.writeHead(303, { location: `?${VISIT}=${randomUUID()}`, 'cache-control': 'no-store' }).end();
  const form = await link.find();
  if (!form) return 'closed';
  const { schema, title = 'Form', description } = form;
  const content = formOf(controlsOf(schema), description, { showing: randomUUID(), violations: [] });
  sendPage(response, { status: 200, title, content, isKeptForBack: true });
}

async function take(routed: RoutedRequest, link: FormLink): Promise<Notice | void> {
  const { bytes, release } = await rawBody(routed.request, MAX_ANSWER_BYTES);
  return takeAnswer(routed, link, bytes.toString()).finally(release);
}

async function takeAnswer({ request, response }: RoutedRequest, link: FormLink, body: string): Promise<Notice | void> {
  if (!isFields(request.headers['content-type'], body)) return 'notAForm';
  const key = request.headers['idempotency-key'] as string | undefined;
  const answer = new Answer(body, link.token, key || (link.takesManyAnswers ? randomUUID() : 'only'));
  const id = answer.idWithout();
  if (hasCookie(request, `${SENT_COOKIE}=${id}`)) return 'repeat';
  const form = await link.find();
  if (!form) return (await link.hasTaken?.(id)) ? 'repeat' : 'late';

  const { schema, title = 'Form', description } = form;
  const controls = controlsOf(schema);
  const secrets = controls
    .filter(({ name, isSecret }) => isSecret && answer.textsOf(name).length > 0)
    .map(({ name }) => name);
  const { values, violations } = await answer.decode(controls, schema);
  if (violations.length > 0) {
    const kept = secrets.length > 0 ? answer.sealed(secrets) : undefined;
    const content = formOf(controls, description, { showing: answer.showing, answer, kept, violations });
    return sendPage(response, { status: 400, title, content, isKeptForBack: !kept });
  }
  const outcome = await form.submit(values, id);
  if (secrets.length > 0 && outcome !== 'second')
    response.setHeader('set-cookie', `${SENT_COOKIE}=${answer.idWithout(secrets)}; HttpOnly; SameSite=Strict`);
  return outcome;
}

/** Any other body would be read as a form that was left blank, and use up its answer. `curl -d` calls JSON a form. */
function isFields(contentType: string | undefined, text: string): boolean {
  return text === '' || (/^application\/x-www-form-urlencoded/i.test(contentType ?? '') && !/^\s*[{[]/.test(text));
}

function hasCookie({ headers }: IncomingMessage, cookie: string): boolean {
  return headers.cookie?.split('; ').includes(cookie) ?? false;
}

function notify(response: ServerResponse, notice: Notice, { takesManyAnswers }: FormLink): void {
  const [status, title, text] = NOTICES[notice];
  const another = status === 200 && takesManyAnswers && markup`<p><a href="?">Send another answer</a></p>`;
  sendPage(response, { status, title, content: markup`<p>${text}</p>${another}`, isKeptForBack: status === 200 });
}
