import { expect, test } from 'vitest';
import { mentionsOf } from '../../src/operations/mentions.ts';
import { workflowBundle } from '../../src/plugins/build/workflow-code.ts';
import type { Descriptor } from '../../src/plugins/plugin.ts';
import { project } from '../support/project.ts';

const CODE = `
  import { activity, executeChild, proxyActivities } from 'riser-host/workflow';
  import { send } from './helper.ts';
  const { Charge, Ship: ship } = proxyActivities({});
  const all = proxyActivities({});
  export const ByString = () => activity('Ship')({});
  export const ByPattern = () => ship({});
  export const ByMember = () => all.Ship({});
  export const ByHelper = () => send();
  export const ByChild = () => executeChild('ByString');
  export function Charges() { return Charge({}); }
  function idle() {}
  export { idle as Idle };`;

test('a workflow mentions what its own code, its helpers and its children name', async () => {
  const files = project({
    'workflows.ts': CODE,
    'helper.ts': "import * as wf from 'riser-host/workflow'; export const send = () => wf.activity(`Ship`)({});",
  });
  const bundle = await workflowBundle(files.path('workflows.ts'), files.dir, () => {});
  const callers = ['ByString', 'ByPattern', 'ByMember', 'ByHelper', 'ByChild'];
  const code = { bundle, exports: [...callers, 'Charges', 'Idle'] };
  const mentions = [...mentionsOf({ descriptor: { prefix: 'Shop' } as Descriptor, code })];
  const mentioning = (name: string) => mentions.filter(([, { names }]) => names.has(name)).map(([type]) => type);
  expect(mentioning('Ship')).toEqual(callers.map((name) => `Shop${name}`));
  expect(mentioning('Charge')).toEqual(['ShopCharges']);
});
