// What workflow code knows of its host's plugins. host-bundle.ts writes it into the bundle.
import { workflowInfo } from '@temporalio/workflow';
import type { Schema } from '../../schema/contract.ts';
import type { ConverterNames, HookInputs } from '../plugin.ts';

/** How an activity is called, unless the workflow says otherwise. */
export interface Callee {
  readonly isWorkflow: boolean;
  readonly startToCloseMs: number;
  readonly heartbeatMs?: number;
  readonly attempts: number;
  readonly input?: Schema;
  /** Whether its input has renamed or critical fields. */
  readonly isGuarded?: boolean;
  /** It is an adopted worker's. */
  readonly isPositional?: boolean;
}

interface CatalogPlugin {
  readonly prefix: string;
  /** The names of its activities, workflows and hooks, as its code spells them: without the prefix. */
  readonly ownNames: readonly string[];
  readonly hookInputs: HookInputs;
  /** Set for an adopted worker. */
  readonly adopted?: ConverterNames;
}

export interface WorkflowType {
  /** An index into `Catalog.plugins`. */
  readonly plugin: number;
  readonly exportName: string;
  readonly isDeclared: boolean;
  readonly output?: Schema;
}

/** Plain JSON, fixed for the life of a bundle. */
export interface Catalog {
  readonly service: string;
  readonly plugins: readonly CatalogPlugin[];
  readonly types: Readonly<Record<string, WorkflowType>>;
  readonly activities: Readonly<Record<string, Callee>>;
}

let installed: Catalog;

export function installCatalog(catalog: Catalog): void {
  installed = catalog;
}

export function calleeOf(name: string): Callee | undefined {
  return Object.hasOwn(installed.activities, name) ? installed.activities[name] : undefined;
}

/** Undefined for a run of a type that this host lacks, unless an adopted worker has a `default` workflow. */
export function typeOfRun(): WorkflowType | undefined {
  const { workflowType } = workflowInfo();
  return Object.hasOwn(installed.types, workflowType) ? installed.types[workflowType] : installed.types.default;
}

export function hookInputOf(name: string): Schema | undefined {
  return installed.plugins[typeOfRun()?.plugin ?? -1]?.hookInputs[name];
}

/** A name as the queue knows it. One of the running plugin's own gets that plugin's prefix. */
export function fullName(name: string, taskQueue: string = installed.service): string {
  const plugin = installed.plugins[typeOfRun()?.plugin ?? -1];
  return taskQueue === installed.service && plugin?.ownNames.includes(name) ? plugin.prefix + name : name;
}
