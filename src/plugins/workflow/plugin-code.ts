import * as common from '@temporalio/common';
import * as temporal from '@temporalio/workflow';
import * as riser from './index.ts';

/** A plugin's workflow code as a CommonJS module that has not been evaluated. */
export type PluginCode = (module: { exports: object }, require: (name: string) => unknown, console: object) => void;

export type SuppliedModule = keyof typeof SUPPLIED;

/** The sandbox has one copy of each, which every plugin's workflow code shares. */
const SUPPLIED = {
  'riser-host/workflow': riser,
  '@temporalio/workflow': temporal,
  '@temporalio/common': common,
};

/** Evaluates the code afresh, so that its variables belong to one run, and gives the functions that it exports. */
export function evaluate(code: PluginCode, console: object): Map<string, unknown> {
  const module = { exports: {} };
  code(module, (name) => SUPPLIED[name as SuppliedModule], console);
  const exported = Object.entries(module.exports);
  return new Map(exported.filter(([name, value]) => typeof value === 'function' && name !== 'default'));
}
