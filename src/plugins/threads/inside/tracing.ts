// The provider of a plugin's own spans. It has no exporter: a span that ends is masked and sent to the host, which alone
// holds the collector's address and credentials.
import type { AsyncLocalStorage } from 'node:async_hooks';
import {
  type Attributes,
  type Context,
  context,
  createContextKey,
  propagation,
  ROOT_CONTEXT,
  type SpanContext,
  trace,
} from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import { CompositePropagator, W3CBaggagePropagator, W3CTraceContextPropagator } from '@opentelemetry/core';
import { BasicTracerProvider, type ReadableSpan, type SpanProcessor } from '@opentelemetry/sdk-trace-base';
import { redact } from '../../../common/masking.ts';
import type { PlainSpanContext, SpanRecord } from '../../../telemetry/records.ts';
import type { Program } from '../protocol.ts';
import type { RunningCall } from './call.ts';
import type { Outbox } from './outbox.ts';

const CALL = createContextKey('the call that a handler serves');

/** Empty, as the root is, but told apart from it: code that asks for the root means to leave its call's trace. */
const DETACHED = ROOT_CONTEXT.deleteValue(CALL);

export function startTracing(program: Program, outbox: Outbox, currentCall: AsyncLocalStorage<RunningCall>): void {
  const propagators = [new W3CTraceContextPropagator(), new W3CBaggagePropagator()];
  context.setGlobalContextManager(new CallContexts(currentCall).enable());
  propagation.setGlobalPropagator(new CompositePropagator({ propagators }));
  trace.setGlobalTracerProvider(new BasicTracerProvider({ spanProcessors: [relayTo(outbox, program, currentCall)] }));
}

/** Where the plugin has made no context active, that of its call's attempt is. */
class CallContexts extends AsyncLocalStorageContextManager {
  readonly #currentCall: AsyncLocalStorage<RunningCall>;

  constructor(currentCall: AsyncLocalStorage<RunningCall>) {
    super();
    this.#currentCall = currentCall;
  }

  override active(): Context {
    const own = super.active();
    const call = own === ROOT_CONTEXT ? this.#currentCall.getStore() : undefined;
    return call ? propagation.extract(own, call.origin?.trace ?? {}).setValue(CALL, call) : own;
  }

  override with<Args extends unknown[], Run extends (...args: Args) => ReturnType<Run>>(
    active: Context,
    run: Run,
    thisArg?: ThisParameterType<Run>,
    ...args: Args
  ): ReturnType<Run> {
    return super.with(active === ROOT_CONTEXT ? DETACHED : active, run, thisArg, ...args);
  }
}

function relayTo(
  outbox: Outbox,
  { plugin, config }: Program,
  currentCall: AsyncLocalStorage<RunningCall>,
): SpanProcessor {
  const secretsOf = new WeakMap<object, readonly string[]>();
  return {
    onStart(span, parent) {
      const call = (parent.getValue(CALL) as RunningCall | undefined) ?? currentCall.getStore();
      if (call) secretsOf.set(span, call.secrets);
      span.setAttribute('riser.plugin', plugin);
    },
    onEnd: (span) => outbox.send({ type: 'span', span: recordOf(span, secretsOf.get(span) ?? config.secrets) }),
    forceFlush: () => Promise.resolve(),
    shutdown: () => Promise.resolve(),
  };
}

function recordOf(span: ReadableSpan, secrets: readonly string[]): SpanRecord {
  const mask = (text: unknown): string => redact(String(text), secrets);
  const maskValue = (value: unknown): unknown =>
    Array.isArray(value) ? value.map(maskValue) : typeof value === 'string' ? mask(value) : value;
  const maskAll = (attributes: Attributes = {}): Attributes =>
    Object.fromEntries(Object.entries(attributes).map(([key, value]) => [mask(key), maskValue(value)])) as Attributes;

  const { kind, status, startTime, endTime, duration, instrumentationScope: scope } = span;
  return {
    name: mask(span.name),
    kind,
    context: plain(span.spanContext()),
    parent: span.parentSpanContext && plain(span.parentSpanContext),
    startTime,
    endTime,
    duration,
    status: { code: status.code, message: status.message && mask(status.message) },
    attributes: maskAll(span.attributes),
    events: span.events.map((event) => ({ ...event, name: mask(event.name), attributes: maskAll(event.attributes) })),
    links: span.links.map((link) => ({ context: plain(link.context), attributes: maskAll(link.attributes) })),
    instrumentationScope: { name: mask(scope.name), version: scope.version && mask(scope.version) },
    droppedAttributesCount: span.droppedAttributesCount,
    droppedEventsCount: span.droppedEventsCount,
    droppedLinksCount: span.droppedLinksCount,
  };
}

function plain({ traceId, spanId, traceFlags, isRemote, traceState }: SpanContext): PlainSpanContext {
  return { traceId, spanId, traceFlags, isRemote, traceState: traceState?.serialize() };
}
