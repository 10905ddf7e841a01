import type { Command } from 'commander';
import { addCall, addLs, addShow } from './commands/activities.ts';
import { addCheck, addTypes } from './commands/check.ts';
import { addContracts, addDiff } from './commands/contracts.ts';
import { addDev } from './commands/dev.ts';
import { addFlowCommands } from './commands/flows.ts';
import { addAudit, addReload } from './commands/host.ts';
import { addInit, addNew } from './commands/init.ts';
import { addRuns } from './commands/runs.ts';
import { addSchedules } from './commands/schedules.ts';
import { addServe } from './commands/serve.ts';
import { addWorkflows } from './commands/workflows.ts';

// A command's module only declares it. What the command needs is imported when it runs, so that each starts quickly.
export const COMMANDS: readonly ((program: Command) => void)[] = [
  addInit,
  addNew,
  addDev,
  addServe,
  addCheck,
  addDiff,
  addContracts,
  addTypes,
  addLs,
  addShow,
  addCall,
  addReload,
  addFlowCommands,
  addWorkflows,
  addRuns,
  addSchedules,
  addAudit,
];
