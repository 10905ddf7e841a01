import { schema } from '../../plugins/descriptor/format.ts';
import type { Schema } from '../../schema/contract.ts';
import { keyed } from '../problems.ts';
import type { TriggerKind } from './trigger.ts';

const INLINED = "a called flow's steps are a part of its caller's run";

/** Nothing listens for it: the compiler puts its steps into the plan of each flow that calls it. */
export const callTrigger: TriggerKind<{ input?: unknown }> = {
  format: keyed({
    input: schema.optional().describe('A JSON Schema of what it is called with, or the path of one.'),
  }).describe("Lets other flows call this one: it fires with their step's input, and result answers it."),
  schemas: ['input'],
  declare: ({ input }) => ({
    event: input as Schema | undefined,
    result: { schema: undefined, isOptional: true },
    refusedLimits: { maxRunning: INLINED, debounce: INLINED },
  }),
};
