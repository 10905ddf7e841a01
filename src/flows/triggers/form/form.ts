// The form trigger, and the links of form steps. serve.ts serves both.
import { randomBytes } from 'node:crypto';
import type { Payload } from '@temporalio/common';
import type * as z from 'zod';
import { tokenCheck } from '../../../common/tokens.ts';
import type { Temporal } from '../../../host/temporal.ts';
import { mapping, text } from '../../../plugins/descriptor/format.ts';
import { fileIdsIn } from '../../../store/file-ids.ts';
import { type FileStore } from '../../../store/files.ts';
import { queryIfChanged } from '../../../temporal/queries.ts';
import { ignoringMissing, read, send } from '../../../temporal/requests.ts';
import type { FormText } from '../../interpreter/environment.ts';
import { textOf } from '../../json.ts';
import { keyed } from '../../problems.ts';
import type { Pages } from '../../public/port.ts';
import type { Endpoint, RoutedRequest } from '../../public/router.ts';
import type { AskedForm, Link } from '../../runs/recorded/messages.ts';
import { fromPayload, isRunOf, MESSAGES, toPayload } from '../../runs/recorded/protocol.ts';
import type { RunParts } from '../../runs/runs.ts';
import { embeddedAt, eventSchemaOf } from '../event-schema.ts';
import type { TriggerKind } from '../trigger.ts';
import { FIELD_SETTINGS, formSchemaOf, valuesSchemaOf } from './fields.ts';
import { type Form, type FormLink, refuseWithPage, serveForm } from './serve.ts';

const FORMS_PATH = '_forms';
const FORM_METHODS = ['GET', 'POST'];

export const FORM_PAGES: Pages = { path: FORMS_PATH, refuse: refuseWithPage };

const WITHHELD: FormText = { description: 'The text of this form cannot be shown, since it may hold secrets.' };

type StepParts = Pick<RunParts, 'settings' | 'temporal' | 'secrets'>;

const format = keyed({
  ...FIELD_SETTINGS,
  title: text.optional(),
  description: text.optional().describe('Stands above the fields.'),
  details: mapping.optional().describe('Labels and their values, which stand above the fields.'),
  afterwards: text.optional().describe('Is shown once an answer has been taken.'),
}).describe('Fires with the values of a page that is made from a schema, at a link that cannot be guessed.');

export const formTrigger: TriggerKind<z.output<typeof format>> = {
  format,
  schemas: ['schema'],
  fixed: ['buttons'],
  declare({ schema, buttons }) {
    const values = embeddedAt(valuesSchemaOf(formSchemaOf(schema, buttons)), 'properties/values');
    return { event: eventSchemaOf({ values }, ['values']) };
  },
  secretPath: (token) => `${FORMS_PATH}/${token}`,
  prepare({ settings, launcher, token }, { router, files }) {
    const form: Form = {
      schema: formSchemaOf(settings.schema, settings.buttons),
      maxBodyBytes: settings.maxBody,
      text: () => Promise.resolve(settings),
      submit: async (values, key) => ((await launcher.start({ values }, { key }).started) ? 'taken' : 'repeat'),
    };
    const link: FormLink = { token: token!, store: files, takesManyAnswers: true, find: () => Promise.resolve(form) };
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

/** The links of form steps, and those of triggers that are off, which must not reach a route that captures any path. */
export function formEndpoints(parts: StepParts, store: FileStore): Endpoint[] {
  const serveStep = (routed: RoutedRequest): void => {
    const [, run = '', token = ''] = routed.segments;
    const id = Buffer.from(run, 'base64url').toString();
    const find = async (): Promise<Form | undefined> => {
      const asked = isRunOf(parts.settings.service, id) ? await findAsked(parts.temporal, id, token) : undefined;
      return asked && stepForm(parts, store, id, asked);
    };
    serveForm(routed, { token, store, find, hasTaken: (answer) => hasTaken(parts.temporal, id, answer) });
  };
  const refuse = ({ response }: RoutedRequest): void =>
    refuseWithPage(response, { code: 'not-found', message: 'no form has this link' });
  return [
    { methods: FORM_METHODS, path: `${FORMS_PATH}/{run}/{token}`, handle: serveStep },
    { methods: FORM_METHODS, path: `${FORMS_PATH}/{token}`, handle: refuse },
  ];
}

/** The forms that a run is waiting for. */
export async function openForms(temporal: Temporal, id: string): Promise<AskedForm[]> {
  const server = temporal.server();
  const ask = async (): Promise<AskedForm[]> => {
    const run = await server.client.workflow.getHandle(id).describe();
    return run.status.name === 'RUNNING' ? fromPayload(await queryIfChanged(server, run, MESSAGES.forms)) : [];
  };
  return (await read(server, () => ask().catch(ignoringMissing))) ?? [];
}

/** The form with this token, open or not. A run on an older host gives all its open forms, whatever it is asked. */
async function findAsked(temporal: Temporal, id: string, token: string): Promise<AskedForm | undefined> {
  const server = temporal.server();
  const handle = server.client.workflow.getHandle(id);
  const query = async (): Promise<AskedForm | undefined> => {
    const forms = fromPayload<AskedForm[]>(await handle.query<Payload, [Payload]>(MESSAGES.forms, toPayload(token)));
    return forms.find((form) => tokenCheck([form.token])(token));
  };
  const ask = async (): Promise<AskedForm | undefined> => {
    if ((await handle.describe()).status.name === 'RUNNING') return query();
    // A run that was terminated has not closed its forms, and one that never began cannot be asked.
    const form = await query().catch(() => undefined);
    return form && { ...form, end: form.end ?? 'withdrawn' };
  };
  return read(server, () => ask().catch(ignoringMissing));
}

function stepForm({ temporal, secrets }: StepParts, store: FileStore, id: string, asked: AskedForm): Form {
  const { token, schema, maxBodyBytes, end, title, description, details, afterwards } = asked;
  return {
    schema,
    maxBodyBytes,
    end,
    // The run has masked what its types show to be secret. A copy that has lost its type is found only by its text.
    async text() {
      const texts = [title, description, details, afterwards] as const;
      const shown = texts.some(Boolean) ? await secrets.hideInValue(id, texts) : texts;
      if (typeof shown === 'string') return WITHHELD;
      return { title: shown[0], description: shown[1], details: shown[2], afterwards: shown[3] };
    },
    async submit(values, updateId) {
      // A sweep that has read the run before this answer must not take its files.
      if (schema !== valuesSchemaOf(schema)) for (const file of fileIdsIn(textOf(values))) await store.claim(file, id);
      const server = temporal.server();
      const args: [Payload] = [toPayload({ token, values })];
      const answer = (): Promise<Payload> =>
        server.client.workflow.getHandle(id).executeUpdate(MESSAGES.answer, { args, updateId });
      const isTaken = await send(server, () => answer().then(fromPayload<boolean>, ignoringMissing), 'reload the page');
      return isTaken ? 'taken' : 'closed';
    },
  };
}

/** An answer's id is that of its update, whose outcome Temporal keeps for as long as it keeps the run. */
async function hasTaken(temporal: Temporal, id: string, updateId: string): Promise<boolean> {
  const server = temporal.server();
  const update = server.client.workflow.getHandle(id).getUpdateHandle<Payload>(updateId);
  return (await read(server, () => update.result().then(fromPayload<boolean>, ignoringMissing))) ?? false;
}
