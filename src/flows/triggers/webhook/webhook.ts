import type { IncomingHttpHeaders, ServerResponse } from 'node:http';
import { CallError } from '../../../envelope/call-error.ts';
import { traceOf } from '../../../envelope/trace.ts';
import type { Schema } from '../../../schema/contract.ts';
import { textOf, unwrap } from '../../json.ts';
import { rawBody } from '../../public/raw-body.ts';
import { refuse, UNAVAILABLE } from '../../public/refusals.ts';
import { headerFilter, paramsReader } from '../../public/request-parts.ts';
import type { Arrival, Endpoint } from '../../public/router.ts';
import { eventOf, placed, TEXT, TEXT_MAP } from '../event-schema.ts';
import { PartReader } from '../route/fields.ts';
import { runKeyOf } from '../run-key.ts';
import type { LiveTrigger, Services, TriggerKind } from '../trigger.ts';
import { webhookFormat, type WebhookSettings } from './format.ts';
import { providerOf } from './providers.ts';

const METHODS = ['POST'];
const SENDERS_FAULTS = ['bad-input', 'too-large', 'unsupported-encoding', 'cancelled'];

export const webhookTrigger: TriggerKind<WebhookSettings> = {
  format: webhookFormat,
  schemas: ['body'],
  needsPublicAddress: true,
  declare({ body }) {
    const properties = {
      body: body === undefined ? { default: {} } : placed(body, 'properties/body'),
      headers: TEXT_MAP,
      params: TEXT_MAP,
      deliveryId: TEXT,
    };
    return { event: eventOf(properties, body === undefined ? [] : ['body']) };
  },
  claim: ({ path }) => (path === undefined ? undefined : { methods: METHODS, path }),
  isRecorded: () => true,
  prepare(trigger, services) {
    const endpoint = endpointOf(trigger, services);
    return () => services.router.add(endpoint);
  },
};

function endpointOf({ flow, name, settings, launcher }: LiveTrigger<WebhookSettings>, services: Services): Endpoint {
  const { path, maxBody, body: schema } = settings;
  const provider = providerOf(settings.provider, settings.secret.map(services.secret));
  const reader = schema === undefined ? undefined : new PartReader('body', schema as Schema, services.files);
  // With a schema, what it drops is never seen by a step.
  const anyJson = new PartReader('body', undefined, reader ? undefined : services.files);
  const visible = headerFilter(provider.hidden);
  const paramsOf = paramsReader(path);

  const receive = async ({ request, response, segments }: Arrival): Promise<void> => {
    const { headers } = request;
    const bytes = await rawBody(request, maxBody);
    if (!provider.isSigned(headers, bytes)) return void response.writeHead(401, { 'content-length': 0 }).end();
    const sent = parse(headers, bytes, anyJson);
    const handshake = provider.handshake?.(headers, unwrap(sent));
    if (handshake !== undefined) return acknowledge(response, {}, handshake);
    const id = provider.idOf(headers, unwrap(sent));
    if (id === undefined && provider.idPlace)
      return refuse(response, { code: 'bad-request', message: `the delivery has no id in ${provider.idPlace}` });

    const body = reader ? reader.fromJson(textOf(sent)) : sent;
    const event = { body, headers: visible(headers), params: paramsOf(segments), deliveryId: id ?? '' };
    const run = launcher.start(event, { key: id && runKeyOf(id), trace: traceOf(headers) });
    acknowledge(response, { 'riser-run': encodeURI(run.id), 'riser-repeat': String(!(await run.started)) });
  };

  const fail = (response: ServerResponse, error: Error): void => {
    const isSenders = error instanceof CallError && SENDERS_FAULTS.includes(error.code);
    services.log.warn({ flow, trigger: name }, 'a delivery started no run: %s', error.message);
    refuse(response, isSenders ? { code: error.code, message: error.message } : UNAVAILABLE);
  };
  return {
    methods: METHODS,
    path,
    handle: (arrival) => void receive(arrival).catch((error: Error) => fail(arrival.response, error)),
  };
}

/** GitHub and Slack can send a form, whose field `payload` then holds the JSON. */
function parse(headers: IncomingHttpHeaders, bytes: Buffer, reader: PartReader): unknown {
  const text = bytes.toString();
  const isForm = headers['content-type']?.startsWith('application/x-www-form-urlencoded') && !/^\s*[{[]/.test(text);
  if (!isForm) return reader.fromJson(text, bytes);
  const fields = new URLSearchParams(text);
  const payload = fields.get('payload');
  return payload === null ? reader.fromFields(fields) : reader.fromJson(payload);
}

/** Slack counts only a 200 for a command, and shows its body to the user. */
function acknowledge(response: ServerResponse, headers: object, text = ''): void {
  response.writeHead(200, { ...headers, 'content-type': 'text/plain', 'content-length': Buffer.byteLength(text) });
  response.end(text);
}
