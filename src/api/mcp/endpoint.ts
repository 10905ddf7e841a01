// MCP over streamable HTTP. It keeps no sessions, so any host of a service can answer any request.
import type { IncomingMessage, ServerResponse } from 'node:http';
import { toNodeHandler } from '@modelcontextprotocol/node';
import { createMcpHandler, ProtocolError, ProtocolErrorCode, Server } from '@modelcontextprotocol/server';
import { writeJson } from '../../envelope/exact-json.ts';
import { markDigits, unmarkDigits } from '../../gateways/mcp/digits.ts';
import type { Core } from '../../host/core.ts';
import { VERSION } from '../../host/version.ts';
import { callTool } from './call-tool.ts';
import { ToolList } from './tool-list.ts';

export type McpEndpoint = (
  request: IncomingMessage,
  response: ServerResponse,
  body: Buffer | undefined,
) => Promise<void>;

const NOT_JSON = {
  jsonrpc: '2.0',
  id: null,
  error: {
    code: ProtocolErrorCode.ParseError,
    message: 'the body is not valid JSON, or its nesting or a number is too large',
  },
};

const utf8 = new TextDecoder('utf-8', { fatal: true });

export function mcpEndpoint(core: Core): McpEndpoint {
  const onerror = (error: Error): void => core.context.log.debug({ err: error }, 'an MCP request failed');
  const tools = new ToolList(core.registry);
  const handler = createMcpHandler(({ era }) => serverOf(core, tools, era === 'modern'), { onerror });
  void tools.refresh();
  core.loader.onLoaded(async () => {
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

/** The library writes a message out again, so one that would not come through that whole throws here. */
function readMessage(body: Buffer | undefined): unknown {
  const message: unknown = JSON.parse(markDigits(utf8.decode(body)));
  writeJson(message);
  return message;
}

/** A server for one request. Older revisions of the protocol tell of changes only within a session. */
function serverOf(core: Core, tools: ToolList, tellsOfChanges: boolean): Server {
  const identity = { name: core.context.settings.service, version: VERSION };
  const server = new Server(identity, { capabilities: { tools: { listChanged: tellsOfChanges } } });
  server.setRequestHandler('tools/list', () => ({ tools: tools.definitions }));
  server.setRequestHandler('tools/call', async ({ params }, context) => {
    const tool = tools.find(params.name);
    if (!tool) throw new ProtocolError(ProtocolErrorCode.InvalidParams, core.dispatcher.unknown(params.name).message);
    return server.projectCallToolResult(await callTool(core, tool, params, context), tool.definition.outputSchema);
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
