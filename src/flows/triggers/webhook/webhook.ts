import type { ServerResponse } from 'node:http';
import type { CallError } from '../../../envelope/failure.ts';
import { traceOf } from '../../../envelope/trace.ts';
import { bytesOf, jsonOf, unwrap } from '../../json.ts';
import { headerFilter, notStarted, paramsReader, rawBody, refuse } from '../../public/requests.ts';
import type { Arrival, Endpoint } from '../../public/router.ts';
import { idsAt, isLarge } from '../../runs/large-values.ts';
import { eventOf, idAt, placed, TEXT, TEXT_MAP } from '../event-schema.ts';
import { type LiveTrigger, runKeyOf, type Services, type TriggerKind } from '../trigger.ts';
import { type Fields, providerOf, webhookFormat, type WebhookSettings } from './providers.ts';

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
  const declared = schema === undefined ? undefined : services.partOf('body', schema);
  // With a schema, what it drops is never seen by a step.
  const anyJson = services.partOf('body', undefined, declared && { store: undefined });
  const visible = headerFilter(provider.hidden);
  const paramsOf = paramsReader(path);

  const receive = async ({ request, response, segments }: Arrival, bytes: Buffer): Promise<void> => {
    const { headers } = request;
    if (!provider.isSigned(headers, bytes)) return void response.writeHead(401, { 'content-length': 0 }).end();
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
  return {
    methods: METHODS,
    path,
    handle: (arrival) =>
      void rawBody(arrival.request, maxBody)
        .then(({ bytes, release }) => receive(arrival, bytes).finally(release))
        .catch((error: CallError) => fail(arrival.response, error)),
  };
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
