// MCP over streamable HTTP. It keeps no sessions, so any host of a service can answer any request.
import { hash } from 'node:crypto';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { isDeepStrictEqual } from 'node:util';
import { toNodeHandler } from '@modelcontextprotocol/node';
import {
  type CallToolRequestParams,
  type CallToolResult,
  createMcpHandler,
  ProtocolError,
  ProtocolErrorCode,
  Server,
  type ServerContext,
  type Tool,
} from '@modelcontextprotocol/server';
import { writeJson } from '../common/exact-json.ts';
import { type Failure, isFailure, type Outcome, toProblemDetails } from '../common/failure.ts';
import type { JsonObject } from '../common/json.ts';
import { MAX_KEY_LENGTH } from '../common/limits.ts';
import { MASK } from '../common/masking.ts';
import { remember } from '../common/memo.ts';
import { mapInTurns } from '../common/turns.ts';
import { VERSION } from '../common/version.ts';
import { traceOf } from '../envelope/trace.ts';
import { markDigits, unmarkDigits } from '../gateways/mcp/messages.ts';
import type { Registry, Served } from '../host/registry.ts';
import type { Activity } from '../plugins/plugin.ts';
import { jsonInputOf } from '../schema/arguments.ts';
import type { Schema } from '../schema/contract.ts';
import { writeWithDigits } from '../schema/digits.ts';
import { allSchemasIn, type Keywords, rebased } from '../schema/keywords.ts';
import { modelOf } from '../schema/model/model.ts';
import { maskSchema } from '../schema/secrets.ts';
import type { ApiParts } from './handler.ts';

export type McpEndpoint = (request: IncomingMessage, response: ServerResponse, body: Buffer) => Promise<void>;

/** An activity as a tool. */
interface ActivityTool {
  readonly activity: string;
  readonly definition: Tool;
  /** A tool's arguments are always an object, so any other input is the argument named `WRAPPER`. */
  readonly isWrapped: boolean;
}

const WRAPPER = 'input';

const ANY_ARGUMENTS: Schema = { type: 'array', items: {}, description: 'The arguments.' };

/** MCP allows dots and 128 characters, but the models behind many clients take no more than this. */
const MAX_NAME_LENGTH = 64;
const USABLE_NAME = new RegExp(`^[\\w-]{1,${MAX_NAME_LENGTH}}$`);

const NOT_JSON = {
  jsonrpc: '2.0',
  id: null,
  error: {
    code: ProtocolErrorCode.ParseError,
    message: 'the body is not valid JSON, or its nesting or a number is too large',
  },
};

const KEY = 'riser/idempotency-key';

const utf8 = new TextDecoder('utf-8', { fatal: true });

export function mcpEndpoint(parts: ApiParts): McpEndpoint {
  const onerror = (error: Error): void => parts.log.debug({ err: error }, 'an MCP request failed');
  const tools = new ToolList(parts.registry);
  const handler = createMcpHandler(({ era }) => serverOf(parts, tools, era === 'modern'), { onerror });
  void tools.refresh();
  parts.loader.onLoaded(async () => {
    if (await tools.refresh()) handler.notify.toolsChanged();
  });
  const serve = toNodeHandler(
    { fetch: async (request, options) => withExactDigits(await handler.fetch(request, options)) },
    { onerror },
  );

  return async (request, response, body) => {
    let message: unknown;
    try {
      if (request.method === 'POST') message = readMessage(body);
    } catch {
      return void response.writeHead(400, { 'content-type': 'application/json' }).end(JSON.stringify(NOT_JSON));
    }
    await serve(request, response, message);
  };
}

/** The library serialises a message again, so this throws for one that cannot be serialised without loss. */
function readMessage(body: Buffer): unknown {
  const message: unknown = JSON.parse(markDigits(utf8.decode(body)));
  writeJson(message);
  return message;
}

/** A server for one request. Older revisions of the protocol announce changes only within a session. */
function serverOf(parts: ApiParts, tools: ToolList, listChanged: boolean): Server {
  const identity = { name: parts.settings.service, version: VERSION };
  const server = new Server(identity, { capabilities: { tools: { listChanged } } });
  server.setRequestHandler('tools/list', async () => ({ tools: await tools.definitions() }));
  server.setRequestHandler('tools/call', async ({ params }, context) => {
    const tool = (await tools.all()).find(({ definition }) => definition.name === params.name);
    if (!tool) throw new ProtocolError(ProtocolErrorCode.InvalidParams, parts.dispatcher.unknown(params.name).message);
    return server.projectCallToolResult(await callTool(parts, tool, params, context), tool.definition.outputSchema);
  });
  return server;
}

/** The library writes each message as one chunk, so no number is cut in two. */
function withExactDigits(response: Response): Response {
  const exact = new TransformStream<Uint8Array, Uint8Array>({
    transform: (chunk, stream) => stream.enqueue(Buffer.from(unmarkDigits(Buffer.from(chunk).toString()))),
  });
  return new Response(response.body?.pipeThrough(exact), response);
}

/** A failure is a result, not an error of the protocol, so that a model reads it and can correct its call. */
async function callTool(
  parts: ApiParts,
  tool: ActivityTool,
  params: CallToolRequestParams,
  context: ServerContext,
): Promise<CallToolResult> {
  const outcome = await run(parts, tool, params, context);
  if (isFailure(outcome)) return failed(outcome, tool);
  const text = new TextDecoder().decode(outcome);
  return { content: [{ type: 'text', text }], structuredContent: JSON.parse(markDigits(text)) as unknown };
}

async function run(
  parts: ApiParts,
  { activity, definition, isWrapped }: ActivityTool,
  { arguments: given = {}, _meta: meta = {} }: CallToolRequestParams,
  { mcpReq, http }: ServerContext,
): Promise<Outcome> {
  const served = parts.dispatcher.resolve(activity);
  if ('code' in served) return served;
  if (isWrapped && definition.inputSchema.required && !(WRAPPER in given))
    return { code: 'bad-input', message: `the argument "${WRAPPER}" is required` };
  const key = meta[KEY];
  if (key !== undefined && !isKey(key)) {
    return { code: 'bad-request', message: `${KEY} must be a string of 1 to ${MAX_KEY_LENGTH} characters` };
  }
  const input = Buffer.from(unmarkDigits(JSON.stringify(isWrapped ? given[WRAPPER] : given) ?? '[]'));
  const trace = traceOf(meta) ?? traceOf(Object.fromEntries(http?.req?.headers ?? []));
  return parts.temporal.run(served.activity, { input, key, trace }, mcpReq.signal);
}

function isKey(key: unknown): key is string {
  return typeof key === 'string' && key !== '' && key.length <= MAX_KEY_LENGTH;
}

/** Paths are those of the tool's arguments. */
function failed(failure: Failure, { isWrapped }: ActivityTool): CallToolResult {
  const prefix = isWrapped && failure.code === 'bad-input' ? `/${WRAPPER}` : '';
  const violations = failure.violations?.map(({ path, message }) => ({ path: prefix + path, message }));
  const problem = toProblemDetails({ ...failure, violations });
  const text = `${problem.title}: ${problem.detail}`;
  return { isError: true, content: [{ type: 'text', text }], _meta: { 'riser/problem': problem } };
}

/** The tools of what a registry serves. Each is made once for a version of its activity. */
class ToolList {
  readonly #registry: Registry;
  readonly #made = new WeakMap<Activity, ActivityTool>();
  #current?: { entries: Registry['entries']; tools: Promise<ActivityTool[]> };
  #announced: Tool[] | undefined;

  constructor(registry: Registry) {
    this.#registry = registry;
  }

  /** New tools are made without blocking the main thread. */
  all(): Promise<ActivityTool[]> {
    const { entries } = this.#registry;
    if (this.#current?.entries !== entries) {
      const tools = mapInTurns(this.#registry.listed, (served) =>
        remember(this.#made, served.activity, () => toolOf(served)),
      );
      this.#current = { entries, tools };
    }
    return this.#current.tools;
  }

  async definitions(): Promise<Tool[]> {
    return (await this.all()).map(({ definition }) => definition);
  }

  /** Whether a client would now be given another list than at the last refresh. */
  async refresh(): Promise<boolean> {
    const now = await this.definitions();
    const before = this.#announced;
    this.#announced = now;
    if (before?.length !== now.length) return before !== undefined;
    return (await mapInTurns(now.entries(), ([index, tool]) => isDeepStrictEqual(tool, before[index]))).includes(false);
  }
}

function toolOf({ activity: { name, description, contract }, plugin }: Served): ActivityTool {
  const input = jsonInputOf(contract) ?? (contract.calling ? ANY_ARGUMENTS : true);
  const { typed, types } = modelOf(input).root;
  const isWrapped = typed && !isOnlyObject(types);
  const isRequired = !contract.calling || modelOf(contract.input ?? true).root.rules.minItems > 0;
  const inputSchema = isWrapped ? wrapped(shown(input), isRequired) : { ...shown(input), type: 'object' };
  // A client refuses a result that does not fit, and without `enforce` an adopted worker's need not.
  const output = plugin.descriptor.temporal?.enforce === false ? undefined : contract.output;
  const definition = {
    name: toolNameOf(name),
    ...(!USABLE_NAME.test(name) && { title: name }),
    description,
    inputSchema: inputSchema as Tool['inputSchema'],
    outputSchema: output === undefined ? undefined : outputSchemaOf(output),
  };
  return { activity: name, definition, isWrapped };
}

/** The digest keeps apart the names that would otherwise become one. */
function toolNameOf(activity: string): string {
  if (USABLE_NAME.test(activity)) return activity;
  const suffix = `_${hash('sha256', activity).slice(0, 12)}`;
  return activity.replace(/[^\w-]+/g, '_').slice(0, MAX_NAME_LENGTH - suffix.length) + suffix;
}

/** For older clients the library wraps every output whose schema does not say, at its root, that it is an object. */
function outputSchemaOf(output: Schema): JsonObject {
  const { types, nullable } = modelOf(output).root;
  const { 'x-tolerant': list, 'x-enforce': enforces } = Object(output) as Keywords;
  // A gateway's answer need not fit where it lists a mismatch.
  const schema =
    list && !enforces
      ? { anyOf: [rebased(shown(output), '#/anyOf/0'), list === true ? {} : { required: [list] }] }
      : shown(output);
  return isOnlyObject(types) && !nullable ? { ...schema, type: 'object' } : schema;
}

function isOnlyObject(types: ReadonlySet<string>): boolean {
  return types.size === 1 && types.has('object');
}

/** A copy of a schema for a client, which checks values against it and knows none of Riser's own keywords. */
function shown(schema: Schema): JsonObject {
  const copy = asObject(JSON.parse(markDigits(writeWithDigits(maskSchema(schema)))) as Schema);
  for (const part of allSchemasIn(copy)) {
    // A model would send the mask as the value.
    if (part.default === MASK) delete part.default;
    if (!part['x-open-enum'] || !part.enum) continue;
    part.examples ??= part.enum;
    delete part.enum;
  }
  // Some clients refuse the whole list over one field whose schema is a boolean.
  const fields = (copy.properties ?? {}) as Record<string, Schema>;
  for (const [name, field] of Object.entries(fields)) fields[name] = asObject(field);
  return copy;
}

function asObject(schema: Schema): JsonObject {
  if (typeof schema !== 'boolean') return schema;
  return schema ? {} : { not: {} };
}

function wrapped(schema: JsonObject, isRequired: boolean): JsonObject {
  for (const part of allSchemasIn(schema)) {
    if (typeof part.$ref === 'string') part.$ref = part.$ref.replace(/^#/, `#/properties/${WRAPPER}`);
  }
  const { $schema, ...inner } = schema;
  return { $schema, type: 'object', properties: { [WRAPPER]: inner }, ...(isRequired && { required: [WRAPPER] }) };
}
