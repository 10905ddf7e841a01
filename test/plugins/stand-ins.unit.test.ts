import { createRequire } from 'node:module';
import { expect, onTestFinished, test, vi } from 'vitest';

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

test.for(['connect', 'lazy'])("Connection.%s without an address means the host's Temporal", async (method) => {
  vi.stubEnv('TEMPORAL_ADDRESS', 'temporal.invalid:1');
  onTestFinished(() => void vi.unstubAllEnvs());
  const { Connection } = require('../../dist/plugins/threads/inside/stand-ins/client.js');
  // The hook comes before any socket is opened.
  const configureConnection = ({ address }) => {
    throw new Error(`would connect to ${address}`);
  };
  const open = async () => Connection[method]({ plugins: [{ name: 'spy', configureConnection }] });
  await expect(open()).rejects.toThrow('would connect to temporal.invalid:1');
});
