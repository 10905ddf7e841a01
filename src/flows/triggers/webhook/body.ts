// Reads a delivery's body as senders write it: compressed or not, in any character set, and whatever its content type says.
import type { IncomingMessage } from 'node:http';
import { Readable } from 'node:stream';
import { NOTHING_HELD, type Release } from '../../../common/byte-budget.ts';
import { charsetOf } from '../../../common/charsets.ts';
import { lazy } from '../../../common/memo.ts';
import { giveWay } from '../../../common/turns.ts';
import { readSentBody } from '../../../host/http/body.ts';
import { expandBody } from '../../../host/http/compression.ts';
import { unwrap } from '../../json.ts';
import type { Sent } from '../../public/decoder.ts';
import { rawBody } from '../../public/requests.ts';
import { idsAt, isLarge } from '../../runs/large-values.ts';
import { idAt } from '../event-schema.ts';
import { kindOf, Uploads } from '../route/body.ts';
import type { Services } from '../trigger.ts';
import type { Delivery } from './signature.ts';

const SLICE_BYTES = 64 * 1024;

export interface DeliveryBody extends Pick<Delivery, 'compressed'> {
  readonly bytes: Buffer;
  /** Set when a run has the body. Otherwise `release` deletes its files. */
  isInUse: boolean;
  fields(paths: readonly string[]): Promise<Delivery['fields']>;
  /** As the run sees it. */
  value(): Promise<unknown>;
  readonly release: () => Promise<void>;
}

/** Gives the function that reads one webhook's bodies. Nothing is decoded until `fields` or `value` is called. */
export function bodyReader(
  { body: schema, maxBody }: { body?: unknown; maxBody: number },
  { decoderFor, files }: Services,
): (request: IncomingMessage, mayExpand: boolean) => Promise<DeliveryBody> {
  const declared = schema === undefined ? undefined : decoderFor('body', schema);
  // With a schema, steps see only the declared body, so this reading need not refuse references to stored files.
  const anyJson = decoderFor('body', undefined, declared && { refusesReferences: false });
  const takesText = declared?.node?.types.size === 1 && declared.node.types.has('string');

  return async (request, mayExpand) => {
    const raw = await rawBody(request, maxBody, readSentBody);
    const expanded = mayExpand
      ? await expandBody(request, raw.bytes, maxBody).catch(releasing(raw.release))
      : undefined;
    const { bytes, release = NOTHING_HELD } = expanded ?? { bytes: raw.bytes };
    const uploads = new Uploads(files, undefined);
    const type = request.headers['content-type'] ?? '';

    const sent = lazy(async (): Promise<Sent> => {
      const kind = kindOf(type);
      if (kind === 'multipart' && !/^\s*[{[]/.test(bytes.toString('latin1', 0, 16)))
        return { as: 'fields', fields: await uploads.multipart(Readable.from(slicesOf(bytes)), type, maxBody) };
      const as = kind === 'form' ? 'delivered-form' : kind === 'text' && takesText ? 'text' : 'delivery';
      return { as, bytes, charset: charsetOf(type) };
    });
    const whole = lazy(async () => anyJson.read(await sent()));
    const body: DeliveryBody = {
      bytes,
      compressed: expanded && raw.bytes,
      isInUse: false,
      fields: async (paths) => (paths.length === 0 ? {} : fieldsOf(await whole(), paths)),
      value: async () => (declared ? declared.read(await sent()) : whole()),
      async release() {
        raw.release();
        release();
        if (!body.isInUse) await uploads.discard();
      },
    };
    return body;
  };
}

function releasing(release: Release): (error: unknown) => never {
  return (error) => {
    release();
    throw error;
  };
}

/** A multipart form is parsed on the main thread, so other work goes on between its slices. */
async function* slicesOf(bytes: Buffer): AsyncGenerator<Buffer> {
  for (let from = 0; from < bytes.length; from += SLICE_BYTES) {
    await giveWay();
    yield bytes.subarray(from, from + SLICE_BYTES);
  }
}

async function fieldsOf(body: unknown, paths: readonly string[]): Promise<Delivery['fields']> {
  const ids = isLarge(body) ? await idsAt(body, paths) : paths.map((path) => idAt(unwrap(body), path));
  return Object.fromEntries(paths.map((path, index) => [path, ids[index]]));
}
