import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { admit } from '../../../src/contracts/gate.ts';
import { History } from '../../../src/contracts/history.ts';
import type { Contract, Schema } from '../../../src/schema/contract.ts';

export const text = { type: 'string' };

export function taking(properties: Record<string, Schema>, rest: object = {}): Contract {
  return { input: { type: 'object', properties, ...rest }, relay: false, raw: false, private: false };
}

interface Load {
  plugin?: string;
  version?: string;
  record?: boolean;
  others?: Record<string, string>;
}

/** An empty contracts/ folder, and a way to put a plugin through the gate as a freshly started host does. */
export function project() {
  const root = mkdtempSync(join(tmpdir(), 'riser-contracts-'));
  onTestFinished(() => rmSync(root, { recursive: true, force: true }));
  const dir = join(root, 'contracts');
  const load = async (contracts: Record<string, Contract>, options: Load = {}) => {
    const { plugin = 'mail', version, record = true, others = {} } = options;
    const candidate = { plugin, version, contracts: new Map(Object.entries(contracts)) };
    const admission = await admit(History.read(dir), candidate, { record, others: new Map(Object.entries(others)) });
    const refusal = admission.problems.map(({ message, remedy }) => `${message} ${remedy}`).join('\n');
    return { ...admission, refusal };
  };
  return { dir, load, history: () => History.read(dir) };
}
