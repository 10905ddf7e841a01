import { spawn } from 'node:child_process';
import { constants } from 'node:os';
import { fileURLToPath } from 'node:url';

export const checkout = fileURLToPath(new URL('../..', import.meta.url));

const RELAYED_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'];

/** Runs a program in the checkout, relays signals to it, and resolves with its exit status as a shell reports it. */
export function run(program, args, options = {}) {
  const child = spawn(program, args, { cwd: checkout, stdio: 'inherit', ...options });
  const relay = (signal) => child.kill(signal);
  for (const signal of RELAYED_SIGNALS) process.on(signal, relay);
  return new Promise((resolve, reject) => {
    child.on('error', reject);
    child.on('exit', (code, signal) => resolve(code ?? 128 + constants.signals[signal]));
  }).finally(() => {
    for (const signal of RELAYED_SIGNALS) process.off(signal, relay);
  });
}

/** Runs one step of the set-up. Its output goes to stderr, which leaves stdout to the command that follows. */
export async function step(program, args, env = {}) {
  const status = await run(program, args, { stdio: ['ignore', 2, 2], env: { ...process.env, ...env } });
  if (status !== 0) throw new Error(`\`${[program, ...args].join(' ')}\` ended with status ${status}.`);
}
