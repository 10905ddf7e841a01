// A plan of format 1 keeps its values and costs, wrong ones too: an open run replays the way that it went.
import { readFileSync } from 'node:fs';
import { Worker } from '@temporalio/worker';
import { expect, test } from 'vitest';
import { ownBundle } from '../../../dist/app/workflows/bundle.js';
import { DATA_CONVERTER } from '../../../dist/temporal/server.js';
import { evaluate } from '../../../src/flows/cel/evaluate.ts';
import { spentSoFar } from '../../../src/flows/cel/meter.ts';

const read = (name: string) =>
  JSON.parse(readFileSync(new URL(`../fixtures/format-1/${name}`, import.meta.url), 'utf8'));

/** What the release's compiler wrote for each expression, and what its evaluator gave and charged. */
const { variables, cases } = read('expressions.json') as { variables: object; cases: { cel: string }[] };

test.each(cases)('$cel gives what it gave', ({ cel, ...outcome }) => {
  const spent = spentSoFar();
  const attempt = () => {
    try {
      return { value: evaluate({ cel }, new Map(Object.entries(variables))) };
    } catch (error) {
      return { error: (error as Error).message };
    }
  };
  expect({ ...attempt(), cost: spentSoFar() - spent }).toEqual(outcome);
});

// The run took two times a nanosecond apart for equal, went through a map in UTF-16 order, and paused for its costs.
test('a run of the release that rests on wrong values replays', async () => {
  const { history, workflowId } = read('history.json');
  const options = { workflowBundle: { code: await ownBundle() }, dataConverter: DATA_CONVERTER };
  await expect(Worker.runReplayHistory(options, history, workflowId)).resolves.toBeUndefined();
});
