// The pages of form steps. A link names the run, and holds a token that only the run knows, so any host can serve it.
import { randomBytes } from 'node:crypto';
import { type Payload, WorkflowNotFoundError } from '@temporalio/common';
import { tokenCheck } from '../../../common/tokens.ts';
import type { Temporal } from '../../../host/temporal.ts';
import { read, send } from '../../../temporal/requests.ts';
import type { Endpoint } from '../../public/router.ts';
import type { AskedForm, Link } from '../../runs/recorded/messages.ts';
import { fromPayload, isRunOf, MESSAGES, toPayload } from '../../runs/recorded/protocol.ts';
import type { Services } from '../trigger.ts';
import { type Form, FORM_METHODS, FORMS_PATH, serveForm } from './form.ts';

type FormServices = Pick<Services, 'settings' | 'temporal'>;

export function newToken(): string {
  return randomBytes(24).toString('base64url');
}

export function linkTo(base: string, runId: string): Link {
  const token = newToken();
  return { token, url: `${base}/${FORMS_PATH}/${Buffer.from(runId).toString('base64url')}/${token}` };
}

export function parkedFormsEndpoint(services: FormServices): Endpoint {
  return {
    methods: FORM_METHODS,
    path: `${FORMS_PATH}/{run}/{token}`,
    handle(arrival) {
      const [, run = '', token = ''] = arrival.segments;
      const id = Buffer.from(run, 'base64url').toString();
      serveForm(arrival, {
        token,
        find: () => find(services, id, token),
        hasTaken: (answer) => hasTaken(services, id, answer),
      });
    },
  };
}

/** The forms that a run is waiting for. */
export async function openForms(temporal: Temporal, id: string): Promise<AskedForm[]> {
  const server = temporal.server();
  const handle = server.client.workflow.getHandle(id);
  const ask = async (): Promise<AskedForm[]> =>
    (await handle.describe()).status.name === 'RUNNING' ? fromPayload(await handle.query<Payload>(MESSAGES.forms)) : [];
  return read(server, () => ask().catch(ifGone([])));
}

async function find(services: FormServices, id: string, token: string): Promise<Form | undefined> {
  if (!isRunOf(services.settings.service, id)) return undefined;
  const asked = (await openForms(services.temporal, id)).find((form) => tokenCheck([form.token])(token));
  const submit: Form['submit'] = async (values, updateId) => {
    const server = services.temporal.server();
    const args: [Payload] = [toPayload({ token, values })];
    const answer = (): Promise<Payload> =>
      server.client.workflow.getHandle(id).executeUpdate(MESSAGES.answer, { args, updateId });
    const isTaken = await send(server, () => answer().then(fromPayload<boolean>, ifGone(false)), 'reload the page');
    return isTaken ? 'taken' : 'second';
  };
  return asked && { ...asked, submit };
}

/** An answer's id is that of its update, whose outcome Temporal keeps for as long as it keeps the run. */
async function hasTaken(services: FormServices, id: string, updateId: string): Promise<boolean> {
  if (!isRunOf(services.settings.service, id)) return false;
  const server = services.temporal.server();
  const update = server.client.workflow.getHandle(id).getUpdateHandle<Payload>(updateId);
  return read(server, () => update.result().then(fromPayload<boolean>, ifGone(false)));
}

function ifGone<T>(value: T): (error: unknown) => T {
  return (error) => {
    if (error instanceof WorkflowNotFoundError) return value;
    throw error;
  };
}
