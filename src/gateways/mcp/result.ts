// Turns a tool's result into the activity's output. What does not fit is left for the host's decoder to list.
import { fieldOf, isObject, type JsonObject } from '../../common/json.ts';
import { redact } from '../../common/masking.ts';
import { finalError } from '../relay/calls.ts';
import type { RelayMemo } from '../relay/catalogue.ts';
import { withAnswer } from '../relay/failures.ts';
import { markSpelling, unmarkDigits } from './messages.ts';
import type { ToolMapping } from './tools.ts';

const PROTOCOL_META = 'io.modelcontextprotocol/';

export type ToolPlan = RelayMemo<ToolMapping>['plans'][string];

/** The output's JSON text. Throws for a result that reports an error. */
export function outputOf(result: unknown, plan: ToolPlan, secrets: readonly string[]): string {
  const { isError, resultType: _, _meta, content, structuredContent, ...rest } = isObject(result) ? result : {};
  if (isError === true || isError === 'true' || isError === 1)
    throw toolError({ content, structuredContent, ...rest }, plan.id, secrets);

  const structured = structuredContent ?? undefined;
  const isBare = (content ?? structured) === undefined;
  // A server that returns a function's value as it is has it in neither field.
  const bare = isObject(result) ? (Object.keys(rest).length > 0 ? rest : undefined) : (result ?? undefined);
  // The contract may have no other place for these values, so they are put in `content` if that is empty.
  const unlisted = isBare ? bare : plan.isStructured ? undefined : structured;
  const isEmpty = (content ?? undefined) === undefined || (Array.isArray(content) && content.length === 0);
  const blocks = isEmpty ? [unlisted].filter((value) => value !== undefined).map(textBlockOf) : content;

  const output: JsonObject = {
    ...(!isBare && rest),
    content: blocks,
    structuredContent: plan.isStructured ? structuredIn(structuredContent, blocks) : structured,
    _meta: ownMeta(_meta),
  };
  if (plan.mismatchesAt)
    output[plan.mismatchesAt] = isEmpty && !content ? [{ path: '/content', message: 'is required' }] : undefined;
  return unmarkDigits(JSON.stringify(output));
}

function toolError(result: JsonObject, tool: string, secrets: readonly string[]): Error {
  const { content, structuredContent } = result;
  const reason = textsIn(content).join('\n') || (structuredContent ? textBlockOf(structuredContent).text : '');
  const error = finalError(redact(reason, secrets) || `${tool} failed, and gave no reason`);
  return withAnswer(error, { status: 0, code: 'TOOL_ERROR', body: unmarkDigits(JSON.stringify(result)) }, { secrets });
}

function textBlockOf(value: unknown): { type: 'text'; text: string } {
  const json = unmarkDigits(JSON.stringify(value));
  return { type: 'text', text: json.startsWith('"') ? (value as string) : json };
}

function textsIn(content: unknown): string[] {
  const texts = [content].flat().map((block: unknown) => (typeof block === 'string' ? block : fieldOf(block, 'text')));
  return texts.filter((text) => typeof text === 'string');
}

/** Many tools declare an output schema and still give their JSON only as text. Two such texts leave it open which. */
function structuredIn(given: unknown, content: unknown): unknown {
  if ((given ?? undefined) !== undefined) return given;
  const values = textsIn(content).flatMap((text) => {
    try {
      return /^\s*[[{]/.test(text) ? [JSON.parse(markSpelling(text)) as unknown] : [];
    } catch {
      return [];
    }
  });
  return values.length === 1 ? values[0] : given;
}

/** Without the protocol's own keys, which would count as an undeclared field of every answer. */
function ownMeta(meta: unknown): unknown {
  if (!isObject(meta)) return undefined;
  const entries = Object.entries(meta).filter(([key]) => !key.startsWith(PROTOCOL_META));
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}
