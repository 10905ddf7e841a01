// The host's spans. Their parents are handed over as plain data, so the main thread needs no ambient context, which would
// slow every promise on it.
import {
  type Attributes,
  type Context,
  defaultTextMapGetter,
  ROOT_CONTEXT,
  type SpanContext,
  SpanKind,
  type SpanOptions,
  SpanStatusCode,
  trace,
  type Tracer as Scope,
  type TracerProvider,
} from '@opentelemetry/api';
import { TraceState, W3CTraceContextPropagator } from '@opentelemetry/core';
import type { Resource } from '@opentelemetry/resources';
import type { SpanProcessor } from '@opentelemetry/sdk-trace-base';
import type { Info } from '@temporalio/activity';
import { VERSION } from '../common/version.ts';
import type { TraceContext } from '../envelope/trace.ts';
import { PLATFORM_SCOPE } from './metric-data.ts';
import type { PlainSpanContext, SpanRecord } from './records.ts';

export interface OpenSpan {
  /** For the work that is done under it. */
  readonly trace: TraceContext;
  /** The message is exported as it is, so it must hold no secret. */
  end(failure?: { readonly code: string; readonly message?: string }): void;
}

/** What a span shows of a call. */
interface TracedCall {
  readonly origin?: { trace?: TraceContext; attempt?: number; key?: string; binding?: string; step?: string };
  readonly task?: { readonly info: Info; readonly header: TraceContext | undefined };
}

const propagator = new W3CTraceContextPropagator();

export class Tracer {
  readonly #service: string;
  readonly #resource: Resource;
  readonly #processors: readonly SpanProcessor[];
  readonly #own: Scope;
  readonly #temporal: Scope;

  constructor(service: string, provider: TracerProvider, resource: Resource, spanProcessors: SpanProcessor[]) {
    this.#service = service;
    this.#resource = resource;
    this.#processors = spanProcessors;
    this.#own = provider.getTracer('riser', VERSION);
    this.#temporal = provider.getTracer(`${PLATFORM_SCOPE}/temporal`);
  }

  /** The span of a request that the host serves by more than one attempt. */
  serve(name: string, parent: TraceContext | undefined, attributes?: Attributes): OpenSpan {
    return open(this.#own, name, parent, { kind: SpanKind.SERVER, attributes });
  }

  /** The span of one attempt. As on the platform, its name says whether its parent came in Temporal's header or the envelope. */
  attempt(activity: string, plugin: { name: string; version?: string }, { origin, task }: TracedCall): OpenSpan {
    const parent = origin?.trace;
    const fullName = `${this.#service}.${activity}`;
    const attributes = {
      'riser.activity': activity,
      'riser.plugin': plugin.name,
      'riser.plugin.version': plugin.version,
      'riser.attempt': origin?.attempt ?? 1,
      'riser.key': origin?.key,
      'riser.binding': origin?.binding || undefined,
      'riser.step': origin?.step || undefined,
    };
    if (!task) return open(this.#own, fullName, parent, { kind: SpanKind.CONSUMER, attributes });

    const { info, header } = task;
    Object.assign(attributes, {
      temporalWorkflowID: info.workflowExecution?.workflowId,
      temporalRunID: info.workflowExecution?.runId,
      temporalActivityID: info.activityId,
    });
    if (parent === header) {
      return open(this.#temporal, `RunActivity:${activity}`, parent, { kind: SpanKind.SERVER, attributes });
    }
    const passedOver = trace.getSpanContext(contextOf(header));
    const links = passedOver && [{ context: passedOver }];
    return open(this.#temporal, `activity ${fullName}`, parent, { kind: SpanKind.CONSUMER, attributes, links });
  }

  /** Exports a span that a plugin made in its thread. */
  relay({ context, parent, links, ...record }: SpanRecord): void {
    const own = revived(context);
    const span = {
      ...record,
      spanContext: () => own,
      parentSpanContext: parent && revived(parent),
      links: links.map((link) => ({ ...link, context: revived(link.context) })),
      resource: this.#resource,
      ended: true,
    };
    for (const processor of this.#processors) processor.onEnd(span);
  }
}

function open(scope: Scope, name: string, parent: TraceContext | undefined, options: SpanOptions): OpenSpan {
  const span = scope.startSpan(name, options, contextOf(parent));
  const { traceId, spanId, traceFlags } = span.spanContext();
  return {
    trace: { ...parent, traceparent: `00-${traceId}-${spanId}-0${traceFlags.toString(16)}` },
    end(failure) {
      if (failure)
        span
          .setAttribute('error.type', failure.code)
          .setStatus({ code: SpanStatusCode.ERROR, message: failure.message });
      span.end();
    },
  };
}

function contextOf(parent: TraceContext | undefined): Context {
  return parent ? propagator.extract(ROOT_CONTEXT, parent, defaultTextMapGetter) : ROOT_CONTEXT;
}

function revived({ traceState, ...context }: PlainSpanContext): SpanContext {
  return { ...context, traceState: traceState ? new TraceState(traceState) : undefined };
}
