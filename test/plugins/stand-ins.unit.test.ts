import { createRequire } from 'node:module';
import { expect, test } from 'vitest';

const require = createRequire(import.meta.url);

test.for([
  ['worker', ['Worker', 'NativeConnection', 'Runtime', 'bundleWorkflowCode'], 'DefaultLogger'],
  ['client', ['Connection', 'Client', 'WorkflowClient', 'AsyncCompletionClient'], 'WorkflowFailedError'],
] as const)(
  "a CommonJS program that requires the %s gets its stand-ins, and the SDK's other exports",
  ([name, replaced, kept]) => {
    const standIn = require(`../../dist/plugins/threads/inside/stand-ins/${name}.js`);
    const real = require(`@temporalio/${name}`);
    expect(replaced.filter((key) => typeof standIn[key] !== 'function' || standIn[key] === real[key])).toEqual([]);
    expect(standIn[kept]).toBe(real[kept]);
  },
);
