import type { ServerResponse } from 'node:http';
import * as z from 'zod';
import { FREE_BYTES } from '../../../common/byte-budget.ts';
import { CallError } from '../../../common/failure.ts';
import { traceOf } from '../../../envelope/trace.ts';
import { NO_BODY } from '../../../host/http/body.ts';
import { schema } from '../../../plugins/descriptor/format.ts';
import { keyed } from '../../problems.ts';
import { secrets } from '../../public/auth.ts';
import { notStarted, paramsReader, pathFormat, refuse, refuseUnauthorized, sizeFormat } from '../../public/requests.ts';
import type { RoutedRequest } from '../../public/router.ts';
import { embeddedAt, eventSchemaOf, TEXT, TEXT_MAP } from '../event-schema.ts';
import type { LiveTrigger, Services, SwitchOn, TriggerKind } from '../trigger.ts';
import { bodyReader, type DeliveryBody } from './body.ts';
import { type ProviderName, PROVIDERS } from './providers.ts';
import { schemeFormat } from './scheme.ts';
import { type Answer, type Provider, schemesOf, Sender, urlsOf } from './sender.ts';
import type { Delivery } from './signature.ts';

const SENDERS_FAULTS = ['bad-input', 'bad-request', 'forbidden', 'too-large', 'unsupported-encoding', 'cancelled'];

const NAMES = Object.keys(PROVIDERS) as ProviderName[];

const webhookFormat = keyed({
  path: pathFormat,
  provider: z
    .union(
      [z.enum(NAMES), schemeFormat, z.array(schemeFormat).min(1)],
      `must be one of ${NAMES.join(', ')}, or a scheme such as { header: x-signature }`,
    )
    .describe('Whose rules the signature follows: a name, a scheme, or several schemes of which any will do.'),
  secret: secrets.describe('The signing secret, or several during a rotation.'),
  verifyToken: secrets.optional().describe("What the sender's challenge must bring, as Meta's does. Default: secret."),
  body: schema.optional().describe('A JSON Schema, or the path of one.'),
  maxBody: sizeFormat.prefault('25MB').describe('For the body as it is sent, and once it is expanded.'),
}).describe("Fires on a provider's signed push, once for each delivery id.");

type WebhookSettings = z.output<typeof webhookFormat>;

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
  claim: ({ path, provider }) => (path === undefined ? undefined : { methods: methodsOf(provider), path }),
  prepare,
};

function prepare({ flow, name, settings, launcher }: LiveTrigger<WebhookSettings>, services: Services): SwitchOn {
  const { path, provider, secret, verifyToken } = settings;
  const sender = new Sender(provider, secret.map(services.secret), verifyToken?.map(services.secret));
  const read = bodyReader(settings, services);
  const paramsOf = paramsReader(path);

  async function receive(routed: RoutedRequest): Promise<void> {
    const { request, response, search } = routed;
    const { method = '', headers } = request;
    const urls = urlsOf(request, services.settings.publicUrl);
    const head: Delivery = { method, headers, search, urls, body: NO_BODY, fields: {} };
    if (method !== 'POST') return answerUnsigned(response, head);
    const body = await read(request, sender.mayHaveSigned(headers));
    await deliver(routed, { ...head, body: body.bytes, compressed: body.compressed }, body).finally(body.release);
  }

  async function deliver({ response, segments }: RoutedRequest, unread: Delivery, body: DeliveryBody): Promise<void> {
    const { headers } = unread;
    // A stranger is not told what is wrong with a body.
    const withFields = async (paths: readonly string[]): Promise<Delivery> => ({
      ...unread,
      fields: paths.length === 0 ? {} : await body.fields(paths).catch(unlessSendersFault),
    });
    const mayBeSigned = sender.mayHaveSigned(headers);
    const match = mayBeSigned ? await sender.match(await withFields(sender.signedFields)) : undefined;
    if (!match) {
      const mayBeChallenge = sender.hasUnsignedPost && unread.body.length <= FREE_BYTES;
      return answerUnsigned(response, await withFields(mayBeChallenge ? sender.fields : []));
    }

    const delivery = { ...unread, fields: await body.fields(sender.fields) };
    const answer = sender.challenged(delivery, match);
    if (answer) return send(response, answer);
    const { id, key } = await sender.identify(delivery, match);
    const params = paramsOf(segments);
    const event = { body: await body.value(), headers: sender.visible(headers), params, deliveryId: id };
    const run = launcher.start(event, { key, trace: traceOf(headers) });
    // A run that Temporal has not confirmed may exist all the same.
    body.isInUse = true;
    body.isInUse = await run.started;
    send(response, sender.acknowledgement(match), {
      'riser-run': encodeURI(run.id),
      'riser-repeat': String(!body.isInUse),
    });
  }

  function answerUnsigned(response: ServerResponse, delivery: Delivery): void {
    const answer = sender.challenged(delivery);
    if (answer) send(response, answer);
    else if (delivery.method === 'POST') refuseUnauthorized(response);
    else refuse(response, { code: 'forbidden', message: "the request is not the sender's challenge" });
  }

  function fail(response: ServerResponse, error: CallError): void {
    const isSenders = SENDERS_FAULTS.includes(error.code);
    services.log.warn({ flow, trigger: name }, 'a delivery started no run: %s', error.message);
    refuse(response, isSenders ? { code: error.code, message: error.message } : notStarted(error));
  }

  const handle = (routed: RoutedRequest): void =>
    void receive(routed).catch((error: CallError) => fail(routed.response, error));
  const methods = methodsOf(provider);
  return () => services.router.add({ methods, path, handle });
}

function methodsOf(provider: Provider | undefined): string[] {
  const challenges = provider === undefined ? [] : schemesOf(provider).flatMap(({ challenge }) => challenge);
  return challenges.some(({ method }) => method === 'GET') ? ['GET', 'POST'] : ['POST'];
}

function unlessSendersFault(error: unknown): Delivery['fields'] {
  if (error instanceof CallError && SENDERS_FAULTS.includes(error.code)) return {};
  throw error;
}

/** Slack counts only a 200 for a command, and shows its body to the user. An echo must not be taken for a page. */
function send(response: ServerResponse, { type, text }: Answer, more?: object): void {
  const own = { 'content-type': type, 'content-length': Buffer.byteLength(text), 'x-content-type-options': 'nosniff' };
  response.writeHead(200, { ...more, ...own }).end(text);
}
