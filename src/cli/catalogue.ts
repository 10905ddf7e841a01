import type { Command } from 'commander';
import { addAdopt } from './commands/adopt.ts';
import { addPauses } from './commands/backlogs.ts';
import { addCheck, addTypes } from './commands/check.ts';
import { addContracts, addDiff } from './commands/contracts.ts';
import { addFiles } from './commands/files.ts';
import { addFlowCommands } from './commands/flows.ts';
import { addAudit, addHostCommands } from './commands/host.ts';
import { addInit, addNew } from './commands/init.ts';
import { addRuns, addWorkflows } from './commands/runs.ts';
import { addSchedules } from './commands/schedules.ts';
import { addSend } from './commands/send.ts';
import { addDev, addServe } from './commands/serve.ts';
import { addStore } from './commands/store.ts';

/** In the order of `riser --help`. A command imports heavy modules only when it runs, so that each starts quickly. */
export const COMMANDS: readonly ((program: Command) => void)[] = [
  addInit,
  addNew,
  addAdopt,
  addDev,
  addServe,
  addCheck,
  addDiff,
  addContracts,
  addTypes,
  addHostCommands,
  addPauses,
  addFlowCommands,
  addSend,
  addWorkflows,
  addRuns,
  addSchedules,
  addFiles,
  addAudit,
  addStore,
];
