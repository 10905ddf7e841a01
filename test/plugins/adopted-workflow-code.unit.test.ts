import { expect, test } from 'vitest';
import { mentionsOf } from '../../dist/operations/mentions.js';
import { buildPlugin } from '../../dist/plugins/build/build.js';
import { codecsOf } from '../../dist/plugins/codecs.js';
import { type Files, project } from '../support/project.ts';

function build(files: Files, descriptor: object = {}) {
  const all = {
    'plugins/shop/plugin.yaml': { calling: 'temporal', workflowsPath: '../../src/workflows', ...descriptor },
  };
  return buildPlugin(project({ ...all, ...files }).path('plugins/shop'));
}

const USES_NODE = {
  'src/workflows.ts': `interface Unused {\n  a: 1;\n}\n\nimport { hash } from 'node:crypto';
    export const digest = async (text: string) => text || hash('sha1', text);`,
};

test("one of Node's modules is refused at its line in the source, unless it is ignored", async () => {
  await expect(build(USES_NODE)).rejects.toThrow(/workflows\.ts:5:\d+: .*"node:crypto"[^]*ignoreModules/);
  expect((await build(USES_NODE, { ignoreModules: ['crypto'] })).workflows?.exports).toEqual(['digest']);
});

test('a converter that is missing, a syntax error and a file that the SDK lacks are named', async () => {
  const files = { 'src/workflows.ts': 'export async function go() {}' };
  await expect(build(files, { payloadConverter: '../../src/workflows.ts#own' })).rejects.toThrow(/no export "own"/);
  await expect(build({ 'src/workflows.ts': '\nexport async function go( {' })).rejects.toThrow(/workflows\.ts:2:/);
  const gone = { 'src/workflows.ts': `export * from '@temporalio/common/lib/gone';` };
  await expect(build(gone)).rejects.toThrow(/workflows\.ts:1:.*has no "@temporalio\/common\/lib\/gone"/);
});

test("the project's own SDK is left out, its packages are not, and what each workflow calls can be told", async () => {
  const { descriptor, workflows } = await build(
    {
      'node_modules/@temporalio/workflow/index.js': 'throw new Error("the installed copy");',
      'node_modules/lock/index.js': 'try { require("fs"); } catch {} exports.lock = (work) => work();',
      'src/workflows/index.ts': `export * from './a.js'; export { default } from './b'; export const interceptors = () => ({});`,
      'src/workflows/a.ts': `import { proxyActivities } from '@temporalio/workflow';
        import { DefaultPayloadConverterWithProtobufs } from '@temporalio/common/lib/protobufs';
        import { lock } from 'lock';
        const { chargeCard, refund } = proxyActivities({ startToCloseTimeout: '1m' });
        export const pay = async () => lock(chargeCard);
        export async function undo() { await refund(DefaultPayloadConverterWithProtobufs.name); }`,
      'src/workflows/b.ts': 'export default async function () {}',
    },
    { workflowInterceptors: ['../../src/workflows'] },
  );
  const mentions = [...mentionsOf({ descriptor, code: workflows! })];
  const calls = mentions.map(([type, { names }]) => [type, ['chargeCard', 'refund'].filter((name) => names.has(name))]);
  expect(Object.fromEntries(calls)).toEqual({ pay: ['chargeCard'], undo: ['refund'], default: [] });
});

class Codec {
  encode = async (payloads: unknown) => payloads;
  decode = async (payloads: unknown) => payloads;
}

test.each([
  [{ payloadCodec: new Codec() }, 1],
  [{ payloadCodecs: [new Codec(), Codec] }, 2],
  [{ default: Codec }, 1],
  [{ default: { payloadCodecs: [new Codec()] } }, 1],
  [{ default: async () => ({ payloadCodecs: [new Codec(), new Codec()] }) }, 2],
])('the codecs of %o are found', async (namespace, count) => {
  expect(await codecsOf(namespace, undefined)).toEqual(Array(count).fill(expect.any(Codec)));
});

test('an export that is missing or is no codec is refused', async () => {
  await expect(codecsOf({ other: Codec }, 'make')).rejects.toThrow(/no export "make".*other/);
  await expect(codecsOf({ make: () => [{}] }, 'make')).rejects.toThrow(/gives no codec/);
});
