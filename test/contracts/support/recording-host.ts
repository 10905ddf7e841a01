// A process that takes its snapshot of the history, says so, and admits the candidate that it is then sent.

import { admit } from '../../../src/contracts/gate.ts';
import { History } from '../../../src/contracts/history.ts';
import type { Contract } from '../../../src/schema/contract.ts';

const history = History.read(process.argv[2]!);
process.once('message', (contracts: Record<string, Contract>) => {
  const candidate = { plugin: 'mail', contracts: new Map(Object.entries(contracts)) };
  void admit(history, candidate, { record: true, others: new Map() }).then(({ problems, revisions }) => {
    process.send?.({ problems, revisions: Object.fromEntries(revisions) }, () => process.disconnect());
  });
});
process.send?.('ready');
