import { createHmac } from 'node:crypto';
import type { IncomingHttpHeaders as Headers, ServerResponse } from 'node:http';
import * as z from 'zod';
import type { CallError } from '../../common/failure.ts';
import { tokenCheck } from '../../common/tokens.ts';
import { traceOf } from '../../envelope/trace.ts';
import { schema } from '../../plugins/descriptor/format.ts';
import { bytesOf, jsonOf, unwrap } from '../json.ts';
import { keyed } from '../problems.ts';
import { header, secrets, signatureGuard, signatureKeys } from '../public/auth.ts';
import {
  headerFilter,
  notStarted,
  paramsReader,
  pathFormat,
  rawBody,
  refuse,
  refuseUnauthorized,
  sizeFormat,
} from '../public/requests.ts';
import type { RoutedRequest } from '../public/router.ts';
import { idsAt, isLarge } from '../runs/large-values.ts';
import { asId, embeddedAt, eventSchemaOf, fieldPath, idAt, TEXT, TEXT_MAP } from './event-schema.ts';
import { type LiveTrigger, runKeyOf, type Services, type SwitchOn, type TriggerKind } from './trigger.ts';

/** The window that Stripe, Slack and Standard Webhooks each advise. */
const TOLERANCE_MS = 300_000;
const METHODS = ['POST'];
const SENDERS_FAULTS = ['bad-input', 'too-large', 'unsupported-encoding', 'cancelled'];

/** By path, as `idAt` gives them. */
type Fields = Readonly<Record<string, string | undefined>>;

/** How one sender signs and names its deliveries. */
interface Provider {
  /** The headers that hold signatures, which no run sees. */
  readonly hidden: readonly string[];
  /** Where the id must be, if a delivery without one is refused. */
  readonly idPlace?: string;
  isSigned(headers: Headers, body: Buffer): boolean;
  /** The fields of the body that `idOf` and `handshake` read. */
  readonly fields?: readonly string[];
  idOf(headers: Headers, fields: Fields): string | undefined;
  /** The answer to a delivery that only tests the address. */
  handshake?(headers: Headers, fields: Fields): string | undefined;
}

const NAMES = ['github', 'stripe', 'slack', 'standard'] as const;

const scheme = keyed({
  ...signatureKeys,
  idHeader: header.optional().describe('The header that holds the delivery id.'),
  idField: fieldPath.optional().describe('The field of the body that holds the delivery id.'),
});

const webhookFormat = keyed({
  path: pathFormat,
  provider: z
    .union([z.enum(NAMES), scheme], `must be one of ${NAMES.join(', ')}, or a scheme such as { header: x-signature }`)
    .describe('Whose rules the signature follows.'),
  secret: secrets.describe('The signing secret, or several during a rotation.'),
  body: schema.optional().describe('A JSON Schema, or the path of one.'),
  maxBody: sizeFormat.prefault('25MB'),
}).describe("Fires on a provider's signed push, once for each delivery id.");

type WebhookSettings = z.output<typeof webhookFormat>;
type Scheme = z.output<typeof scheme>;

export const webhookTrigger: TriggerKind<WebhookSettings> = {
  format: webhookFormat,
  schemas: ['body'],
  needsPublicAddress: true,
  declare({ body }) {
    const properties = {
      body: body === undefined ? { default: {} } : embeddedAt(body, 'properties/body'),
      headers: TEXT_MAP,
      params: TEXT_MAP,
      deliveryId: TEXT,
    };
    return { event: eventSchemaOf(properties, body === undefined ? [] : ['body']) };
  },
  claim: ({ path }) => (path === undefined ? undefined : { methods: METHODS, path }),
  prepare,
};

function prepare({ flow, name, settings, launcher }: LiveTrigger<WebhookSettings>, services: Services): SwitchOn {
  const { path, maxBody, body: schema } = settings;
  const provider = providerOf(settings.provider, settings.secret.map(services.secret));
  const declared = schema === undefined ? undefined : services.decoderFor('body', schema);
  // With a schema, steps see only the declared body, so this reading need not refuse references to stored files.
  const anyJson = services.decoderFor('body', undefined, declared && { store: undefined });
  const visible = headerFilter(provider.hidden);
  const paramsOf = paramsReader(path);

  const receive = async ({ request, response, segments }: RoutedRequest, bytes: Buffer): Promise<void> => {
    const { headers } = request;
    if (!provider.isSigned(headers, bytes)) return refuseUnauthorized(response);
    // GitHub and Slack can send a form.
    const isForm = headers['content-type']?.startsWith('application/x-www-form-urlencoded');
    const sent = await anyJson.read({ as: isForm ? 'delivery' : 'json', bytes });
    const fields = await fieldsOf(sent, provider.fields ?? []);
    const handshake = provider.handshake?.(headers, fields);
    if (handshake !== undefined) return acknowledge(response, {}, handshake);
    const id = provider.idOf(headers, fields);
    if (id === undefined && provider.idPlace)
      return refuse(response, { code: 'bad-request', message: `the delivery has no id in ${provider.idPlace}` });

    const body = declared ? await declared.read({ as: 'json', bytes: bytesOf(jsonOf(sent)) }) : sent;
    const event = { body, headers: visible(headers), params: paramsOf(segments), deliveryId: id ?? '' };
    const run = launcher.start(event, { key: id && runKeyOf(id), trace: traceOf(headers) });
    acknowledge(response, { 'riser-run': encodeURI(run.id), 'riser-repeat': String(!(await run.started)) });
  };

  const fail = (response: ServerResponse, error: CallError): void => {
    const isSenders = SENDERS_FAULTS.includes(error.code);
    services.log.warn({ flow, trigger: name }, 'a delivery started no run: %s', error.message);
    refuse(response, isSenders ? { code: error.code, message: error.message } : notStarted(error));
  };
  const handle = (routed: RoutedRequest): void =>
    void rawBody(routed.request, maxBody)
      .then(({ bytes, release }) => receive(routed, bytes).finally(release))
      .catch((error: CallError) => fail(routed.response, error));
  return () => services.router.add({ methods: METHODS, path, handle });
}

async function fieldsOf(body: unknown, paths: readonly string[]): Promise<Fields> {
  const ids =
    paths.length > 0 && isLarge(body) ? await idsAt(body, paths) : paths.map((path) => idAt(unwrap(body), path));
  return Object.fromEntries(paths.map((path, index) => [path, ids[index]]));
}

/** Slack counts only a 200 for a command, and shows its body to the user. */
function acknowledge(response: ServerResponse, headers: object, text = ''): void {
  response.writeHead(200, { ...headers, 'content-type': 'text/plain', 'content-length': Buffer.byteLength(text) });
  response.end(text);
}

export function providerOf(provider: WebhookSettings['provider'], secrets: readonly string[]): Provider {
  return typeof provider === 'string'
    ? { github, stripe, slack, standard }[provider](secrets)
    : custom(provider, secrets);
}

function github(secrets: readonly string[]): Provider {
  return {
    hidden: ['x-hub-signature-256', 'x-hub-signature'],
    idPlace: 'the header X-GitHub-Delivery',
    isSigned: (headers, body) =>
      matches(valuesAfter('sha256=', headers['x-hub-signature-256']), digests(secrets, '', body, 'hex')),
    idOf: (headers) => asId(headers['x-github-delivery']),
    handshake: (headers) => (headers['x-github-event'] === 'ping' ? '' : undefined),
  };
}

function stripe(secrets: readonly string[]): Provider {
  return {
    hidden: ['stripe-signature'],
    idPlace: 'the field id',
    isSigned({ 'stripe-signature': header }, body) {
      const [time] = valuesAfter('t=', header, ',');
      return isRecent(time) && matches(valuesAfter('v1=', header, ','), digests(secrets, `${time}.`, body, 'hex'));
    },
    fields: ['id'],
    idOf: (_headers, { id }) => asId(id),
  };
}

function slack(secrets: readonly string[]): Provider {
  return {
    hidden: ['x-slack-signature'],
    isSigned: ({ 'x-slack-signature': header, 'x-slack-request-timestamp': time }, body) =>
      isRecent(time) && matches(valuesAfter('v0=', header), digests(secrets, `v0:${time}:`, body, 'hex')),
    fields: ['event_id', 'trigger_id', 'type', 'challenge', 'ssl_check'],
    idOf: (_headers, fields) => asId(fields.event_id ?? fields.trigger_id),
    handshake(_headers, fields) {
      if (fields.type === 'url_verification') return fields.challenge ?? '';
      return fields.ssl_check === undefined ? undefined : '';
    },
  };
}

function standard(secrets: readonly string[]): Provider {
  const keys = secrets.map((secret) => {
    const [, key] = /^(?:whsec_)?([A-Za-z0-9+/]{16,}={0,2})$/.exec(secret) ?? [];
    if (key === undefined) throw new Error('a Standard Webhooks secret is whsec_ and then base64');
    return Buffer.from(key, 'base64');
  });
  return {
    hidden: ['webhook-signature'],
    idPlace: 'the header webhook-id',
    isSigned: ({ 'webhook-signature': header, 'webhook-timestamp': time, 'webhook-id': id }, body) =>
      isRecent(time) && matches(valuesAfter('v1,', header), digests(keys, `${String(id)}.${time}.`, body, 'base64')),
    idOf: (headers) => asId(headers['webhook-id']),
  };
}

function custom({ idHeader, idField, ...scheme }: Scheme, secrets: readonly string[]): Provider {
  const guard = signatureGuard(scheme, secrets);
  return {
    hidden: [scheme.header],
    idPlace: idHeader ? `the header ${idHeader}` : idField && `the field ${idField}`,
    isSigned: (headers, body) => guard.admit(headers, body) !== undefined,
    fields: idField && !idHeader ? [idField] : undefined,
    idOf: (headers, fields) => asId(idHeader ? headers[idHeader] : idField && fields[idField]),
  };
}

function valuesAfter(prefix: string, header: Headers[string], separator = ' '): string[] {
  const parts = String(header ?? '').split(separator);
  return parts.map((part) => part.trim()).flatMap((part) => (part.startsWith(prefix) ? part.slice(prefix.length) : []));
}

function digests(keys: readonly (string | Buffer)[], lead: string, body: Buffer, encoding: 'hex' | 'base64'): string[] {
  return keys.map((key) => createHmac('sha256', key).update(lead).update(body).digest(encoding));
}

function matches(given: readonly string[], valid: readonly string[]): boolean {
  return given.some(tokenCheck(valid));
}

function isRecent(seconds: unknown): seconds is string {
  return typeof seconds === 'string' && Math.abs(Date.now() - Number(seconds) * 1000) <= TOLERANCE_MS;
}
