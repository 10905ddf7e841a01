import type { CallToolRequestParams, CallToolResult, ServerContext } from '@modelcontextprotocol/server';
import { type Failure, isFailure, type Outcome } from '../../envelope/failure.ts';
import { toProblemDetails } from '../../envelope/problem-details.ts';
import { traceOf } from '../../envelope/trace.ts';
import { markDigits, unmarkDigits } from '../../gateways/mcp/digits.ts';
import type { Core } from '../../host/core.ts';
import { MAX_KEY_LENGTH } from '../../plugins/limits.ts';
import { type ActivityTool, WRAPPER } from './tool.ts';

const KEY = 'riser/idempotency-key';

/** A failure is a result, not an error of the protocol, so that a model reads it and can mend its call. */
export async function callTool(
  core: Core,
  tool: ActivityTool,
  params: CallToolRequestParams,
  context: ServerContext,
): Promise<CallToolResult> {
  const outcome = await run(core, tool, params, context);
  if (isFailure(outcome)) return failed(outcome, tool);
  const text = new TextDecoder().decode(outcome);
  return { content: [{ type: 'text', text }], structuredContent: JSON.parse(markDigits(text)) as unknown };
}

async function run(
  core: Core,
  { activity, isWrapped }: ActivityTool,
  { arguments: given = {}, _meta: meta = {} }: CallToolRequestParams,
  { mcpReq, http }: ServerContext,
): Promise<Outcome> {
  const served = core.dispatcher.resolve(activity);
  if ('code' in served) return served;
  if (isWrapped && !(WRAPPER in given)) return { code: 'bad-input', message: `the argument "${WRAPPER}" is required` };
  const key = meta[KEY];
  if (key !== undefined && !isKey(key)) {
    return { code: 'bad-request', message: `${KEY} must be a string of 1 to ${MAX_KEY_LENGTH} characters` };
  }
  const input = Buffer.from(unmarkDigits(JSON.stringify(isWrapped ? given[WRAPPER] : given)));
  const trace = traceOf(meta) ?? traceOf(Object.fromEntries(http?.req?.headers ?? []));
  return core.run(served.activity, { input, key, trace }, mcpReq.signal);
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
