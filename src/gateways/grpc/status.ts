// Turns the status of a failed gRPC call into the error that the handler throws.
import { create, createFileRegistry, createRegistry, type DescMessage, type Registry } from '@bufbuild/protobuf';
import * as wkt from '@bufbuild/protobuf/wkt';
import type { Metadata, StatusObject } from '@grpc/grpc-js';
import { GRPC_STATUS, grpcStatusName } from '../../common/grpc.ts';
import { isObject, type JsonObject } from '../../common/json.ts';
import { redact } from '../../common/masking.ts';
import { lazy } from '../../common/memo.ts';
import { nonRetryable, retryAfter } from '../../plugins/author/index.ts';
import { withAnswer } from '../relay/failures.ts';
import { throttled } from '../relay/refusals.ts';
import { readMessage } from './answer.ts';

/** The same request may succeed later. Every other code is final. */
const RETRYABLE: ReadonlySet<number> = new Set([
  GRPC_STATUS.CANCELLED,
  GRPC_STATUS.UNKNOWN,
  GRPC_STATUS.DEADLINE_EXCEEDED,
  GRPC_STATUS.RESOURCE_EXHAUSTED,
  GRPC_STATUS.ABORTED,
  GRPC_STATUS.INTERNAL,
  GRPC_STATUS.UNAVAILABLE,
]);

const DETAILS_TRAILER = 'grpc-status-details-bin';
const PUSHBACK_TRAILER = 'grpc-retry-pushback-ms';

/**
 * google.rpc.Status and the standard details, which a service's own descriptors seldom import. Fields are numbered in
 * order from 1, and are strings unless a type follows. `*` makes a list, and a list of `Entry` is a map.
 */
const STANDARD_MESSAGES: Readonly<Record<string, readonly string[]>> = {
  Status: ['code int64', 'message', 'details *.google.protobuf.Any'],
  ErrorInfo: ['reason', 'domain', 'metadata *Entry'],
  RetryInfo: ['retryDelay .google.protobuf.Duration'],
  DebugInfo: ['stackEntries *', 'detail'],
  QuotaFailure: ['violations *QuotaViolation'],
  QuotaViolation: [
    'subject',
    'description',
    'apiService',
    'quotaMetric',
    'quotaId',
    'quotaDimensions *Entry',
    'quotaValue int64',
    'futureQuotaValue int64',
  ],
  PreconditionFailure: ['violations *PreconditionViolation'],
  PreconditionViolation: ['type', 'subject', 'description'],
  BadRequest: ['fieldViolations *FieldViolation'],
  FieldViolation: ['field', 'description', 'reason', 'localizedMessage LocalizedMessage'],
  RequestInfo: ['requestId', 'servingData'],
  ResourceInfo: ['resourceType', 'resourceName', 'owner', 'description'],
  Help: ['links *Link'],
  Link: ['description', 'url'],
  LocalizedMessage: ['locale', 'message'],
};

const standardTypes = lazy(() => {
  const imports = [wkt.file_google_protobuf_any, wkt.file_google_protobuf_duration];
  const file = create(wkt.FileDescriptorProtoSchema, {
    name: 'google/rpc/error_details.proto',
    package: 'google.rpc',
    syntax: 'proto3',
    dependency: imports.map(({ proto }) => proto.name),
    messageType: Object.entries(STANDARD_MESSAGES).map(([name, fields]) => ({
      ...describe(name, fields),
      nestedType: [
        { ...describe('Entry', ['key', 'value']), options: create(wkt.MessageOptionsSchema, { mapEntry: true }) },
      ],
    })),
  });
  return createFileRegistry(file, (name) => imports.find(({ proto }) => proto.name === name));
});

export function statusText(method: string, { code, details }: StatusObject): string {
  return `${method} answered ${grpcStatusName(code) ?? code}: ${details}`;
}

interface FailedCall {
  readonly method: string;
  /** The metadata that came before the status. */
  readonly head: Metadata | undefined;
  /** The service's own. */
  readonly types: Registry;
  readonly secrets: readonly string[];
}

export function statusError(status: StatusObject, { method, head, types, secrets }: FailedCall): Error {
  const { code, metadata } = status;
  const details = detailsIn(metadata, types);
  const body = JSON.stringify({ code, message: status.details, details });
  const headers = { ...headersOf(head), ...headersOf(metadata) };
  const answer = { status: code, code: grpcStatusName(code) ?? 'UNKNOWN', headers, body };
  const error = withAnswer(new Error(redact(statusText(method, status), secrets)), answer, { secrets });

  // By gRPC's design of retries, a pushback that is negative or unreadable means "do not retry".
  const pushback = metadata.get(PUSHBACK_TRAILER).join();
  const hasPushback = metadata.get(PUSHBACK_TRAILER).length > 0;
  if (!RETRYABLE.has(code) || (hasPushback && !/^\d+$/.test(pushback))) return nonRetryable(error);
  const waitMs = hasPushback ? Number(pushback) : retryInfoMs(details);
  retryAfter(error, waitMs ?? 0);
  // Without a wait, this code may as well be about an answer that was too large to send.
  return code === GRPC_STATUS.RESOURCE_EXHAUSTED && waitMs !== undefined ? throttled(error) : error;
}

function headersOf(metadata: Metadata | undefined): Record<string, string[]> {
  const entries = Object.entries(metadata?.toJSON() ?? {}).filter(([name]) => name !== DETAILS_TRAILER);
  const textOf = (value: string | Buffer): string => (typeof value === 'string' ? value : value.toString('base64'));
  return Object.fromEntries(entries.map(([name, values]) => [name, values.map(textOf)]));
}

function detailsIn(trailers: Metadata, types: Registry): JsonObject[] {
  const [bytes] = trailers.get(DETAILS_TRAILER);
  if (bytes === undefined) return [];
  const status = standardTypes().getMessage('google.rpc.Status') as DescMessage;
  const { json } = readMessage(status, bytes as Buffer, { registry: createRegistry(standardTypes(), types) });
  return (json as { details?: unknown[] }).details?.filter(isObject) ?? [];
}

function retryInfoMs(details: readonly JsonObject[]): number | undefined {
  const info = details.find((detail) => String(detail['@type']).endsWith('/google.rpc.RetryInfo'));
  if (!info) return undefined;
  const seconds = typeof info.retryDelay === 'string' ? Number.parseFloat(info.retryDelay) : 0;
  return seconds >= 0 ? seconds * 1000 : undefined;
}

function describe(message: string, fields: readonly string[]): { name: string; field: wkt.FieldDescriptorProto[] } {
  const { STRING, INT64, MESSAGE } = wkt.FieldDescriptorProto_Type;
  const { REPEATED, OPTIONAL } = wkt.FieldDescriptorProto_Label;
  const field = fields.map((written, index) => {
    const [, name, star, type = ''] = /^(\w+) ?(\*?)(.*)$/.exec(written) ?? [];
    const scope = type.startsWith('.') ? '' : type === 'Entry' ? `.google.rpc.${message}.` : '.google.rpc.';
    const kind =
      type === '' ? { type: STRING } : type === 'int64' ? { type: INT64 } : { type: MESSAGE, typeName: scope + type };
    const label = star ? REPEATED : OPTIONAL;
    return create(wkt.FieldDescriptorProtoSchema, { name, jsonName: name, number: index + 1, label, ...kind });
  });
  return { name: message, field };
}
