import { EventEmitter, once } from 'node:events';
import { randomBytes } from 'node:crypto';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import type { Json } from '../support/riser.ts';

/** An OTLP receiver on loopback. It reads JSON, and keeps any other body as text. */
export class Collector {
  readonly requests: { path?: string; headers: Json; body: string }[] = [];
  readonly spans: Json[] = [];
  /** The latest of each, by name. */
  readonly metrics = new Map<string, Json>();
  readonly #events = new EventEmitter().setMaxListeners(0);
  readonly #server = createServer((request, response) => {
    void text(request).then((body) => {
      this.requests.push({ path: request.url, headers: request.headers, body });
      if (request.headers['content-type'] === 'application/json') this.#take(JSON.parse(body));
      response.end();
      this.#events.emit('export');
    });
  });

  static async start() {
    const collector = new Collector();
    await once(collector.#server.listen(0, '127.0.0.1'), 'listening');
    return collector;
  }

  get url() {
    return `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
  }

  get env() {
    return { OTEL_EXPORTER_OTLP_ENDPOINT: this.url, OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json' };
  }

  /** The span with this name and those above it, from the caller's down, once all have come. */
  async lineage(caller: Caller, name: string): Promise<Json[]> {
    for (;;) {
      const spans = this.spans.filter(({ traceId }) => traceId === caller.traceId);
      const line = spans.filter((span) => span.name === name).slice(0, 1);
      while (line[0] && line[0].parentSpanId !== caller.spanId) {
        line.unshift(spans.find(({ spanId }) => spanId === line[0].parentSpanId));
      }
      if (line[0]) return line;
      await once(this.#events, 'export');
    }
  }

  async close() {
    this.#server.closeAllConnections();
    await once(this.#server.close(), 'close');
  }

  #take({ resourceSpans = [], resourceMetrics = [] }: Json) {
    for (const { resource, scopeSpans } of resourceSpans) {
      for (const span of scopeSpans.flatMap(({ spans }: Json) => spans)) {
        this.spans.push({ ...span, attributes: attributesOf(span), resource: attributesOf(resource) });
      }
    }
    for (const { metrics } of resourceMetrics.flatMap(({ scopeMetrics }: Json) => scopeMetrics)) {
      for (const metric of metrics) this.metrics.set(metric.name, metric);
    }
  }
}

export function attributesOf({ attributes }: Json): Json {
  return Object.fromEntries(attributes.map(({ key, value }: Json) => [key, Object.values(value)[0]]));
}

export type Caller = ReturnType<typeof caller>;

/** A span of somebody else's. */
export function caller(flags = '01') {
  const [traceId, spanId] = [randomBytes(16).toString('hex'), randomBytes(8).toString('hex')];
  return { traceId, spanId, headers: { traceparent: `00-${traceId}-${spanId}-${flags}` } };
}

export function namesOf(spans: Json[]): string[] {
  return spans.map(({ name }) => name);
}
