// What a test gives to a flow, decoded as a host decodes what callers send.
import { bytesOf as jsonBytesOf } from '../app/values.ts';
import { CallError } from '../common/failure.ts';
import { isObject } from '../common/json.ts';
import { childPointer } from '../common/pointer.ts';
import type { CompiledTrigger } from '../flows/compiler/compile.ts';
import type { Received } from '../flows/interpreter/environment.ts';
import { unwrap } from '../flows/json.ts';
import { suggest } from '../flows/problems.ts';
import { InputDecoder } from '../flows/public/decoder.ts';
import { unfit } from '../flows/public/file-references.ts';
import { formSchemaOf } from '../flows/triggers/form/fields.ts';
import { decodeAnswer } from '../flows/triggers/form/values.ts';
import type { Schema } from '../schema/contract.ts';
import { withUploads } from './files.ts';
import type { CallParts } from './flow-calls.ts';
import type { TestHost } from './test-host.ts';

/** The kinds that fire with a user's own value, and not with Riser's fields around one. */
const BARE_KINDS = ['hook', 'call'];

/**
 * A field that the schema of a body does not declare is dropped, as a sender's would be. One that the trigger itself
 * lacks is a mistake of the test. Rejects with a `CallError`. A socket's messages are given as its run receives them.
 */
export async function eventOf(trigger: CompiledTrigger, given: unknown, { host, clock }: CallParts): Promise<unknown> {
  const { kind, event: schema, settings } = trigger;
  const decoder = new InputDecoder({ part: 'event', schema });
  const fields = [...(decoder.node?.object.fields.keys() ?? [])];
  const strays = isObject(given) && !BARE_KINDS.includes(kind) && fields.length > 0 ? Object.keys(given) : [];
  const violations = strays
    .filter((name) => !fields.includes(name))
    .map((name) => ({
      path: childPointer('', name),
      message: `is not a field that the trigger fires with. ${suggest(name, fields, 'fields')}`,
    }));
  if (violations.length > 0) throw unfit('event', violations);
  if (kind === 'form') {
    const form = { schema: formSchemaOf(settings.schema, settings.buttons as Parameters<typeof formSchemaOf>[1]) };
    return { values: await answerTo(form, Object(given).values ?? {}, host) };
  }
  const scheduledAt = new Date(clock.now()).toISOString().replace(/\.\d+/, '');
  const event = kind === 'schedule' || kind === 'timer' ? { scheduledAt, ...(given as object) } : given;
  const read = async (value: unknown): Promise<unknown> =>
    decoder.read({ as: 'json', bytes: jsonBytesOf(await withUploads(value, host.parts.files)) });
  if (kind !== 'socket') return read(event);

  const { messages = [], ...opening } = given as { messages?: unknown[] };
  if (!trigger.refusesMessages) await read(given);
  const receive = (message: unknown): Promise<Received> =>
    read({ messages: [message] }).then(
      (one) => ({ message: (unwrap(one) as { messages: unknown[] }).messages[0] }),
      refusalOf,
    );
  return { ...(unwrap(await read(opening)) as object), messages: await Promise.all(messages.map(receive)) };
}

/** As a host words it, for which the message stands alone. */
function refusalOf(error: CallError): Received {
  const own = error.violations.map(({ path, message }) => ({ path: path.replace('/messages/0', ''), message }));
  const { code, message, violations } = unfit('message', own);
  return { refusal: { code, message, violations } };
}

/** Reads values as the fields of the form's page. Rejects with a `CallError`. */
export async function answerTo({ schema }: { schema: Schema }, values: object, host: TestHost): Promise<unknown> {
  const given = Object.entries((await withUploads(values, host.parts.files)) as object);
  const { values: decoded, mistakes } = await decodeAnswer(schema, given);
  if (mistakes.length === 0) return decoded;
  const violations = mistakes.map(({ field, text }) => ({ path: field ? childPointer('', field) : '', message: text }));
  const message = `the form refuses the answer: ${mistakes.map(({ text }) => text).join('; ')}`;
  throw new CallError({ code: 'bad-input', message, violations });
}
