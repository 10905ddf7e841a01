// MCP over streamable HTTP. It keeps no sessions, so any host of a service can answer any request.
import type { IncomingMessage, ServerResponse } from 'node:http';
import { toNodeHandler } from '@modelcontextprotocol/node';
import {
  type CallToolRequestParams,
  type CallToolResult,
  createMcpHandler,
  ProtocolError,
  ProtocolErrorCode,
  Server,
  type ServerContext,
} from '@modelcontextprotocol/server';
import { writeJson } from '../../common/exact-json.ts';
import { type Failure, isFailure, type Outcome, toProblemDetails } from '../../common/failure.ts';
import { MAX_KEY_LENGTH } from '../../common/limits.ts';
import { VERSION } from '../../common/version.ts';
import { traceOf } from '../../envelope/trace.ts';
import { markDigits, unmarkDigits } from '../../gateways/mcp/messages.ts';
import type { ApiParts } from '../handler.ts';
import { type ActivityTool, ToolList, WRAPPER } from './tools.ts';

export type McpEndpoint = (request: IncomingMessage, response: ServerResponse, body: Buffer) => Promise<void>;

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
    await tools.prepare();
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
  server.setRequestHandler('tools/list', () => ({ tools: tools.definitions }));
  server.setRequestHandler('tools/call', async ({ params }, context) => {
    const tool = tools.find(params.name);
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
  { activity, isWrapped }: ActivityTool,
  { arguments: given = {}, _meta: meta = {} }: CallToolRequestParams,
  { mcpReq, http }: ServerContext,
): Promise<Outcome> {
  const served = parts.dispatcher.resolve(activity);
  if ('code' in served) return served;
  if (isWrapped && !(WRAPPER in given)) return { code: 'bad-input', message: `the argument "${WRAPPER}" is required` };
  const key = meta[KEY];
  if (key !== undefined && !isKey(key)) {
    return { code: 'bad-request', message: `${KEY} must be a string of 1 to ${MAX_KEY_LENGTH} characters` };
  }
  const input = Buffer.from(unmarkDigits(JSON.stringify(isWrapped ? given[WRAPPER] : given)));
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
