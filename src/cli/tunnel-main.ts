// The program of the process between `riser dev` and `cloudflared`. It ends the tunnel when its channel closes, which
// happens even if `riser dev` is killed: a tunnel that stayed would offer whatever listens on its port next.
import { spawn } from 'node:child_process';

/** Left to itself, `cloudflared` waits 30 s for its requests. */
const GRACE_MS = 1000;

const child = spawn('cloudflared', process.argv.slice(2), { stdio: ['ignore', 'inherit', 'inherit'] });

/** The command may be a script that starts the real program, so the signal goes to this process's whole group. */
function signal(name: NodeJS.Signals): void {
  if (process.platform === 'win32') child.kill(name);
  else process.kill(-process.pid, name);
}

function stop(): void {
  signal('SIGTERM');
  setTimeout(() => signal('SIGKILL'), GRACE_MS).unref();
}

/** Tells `riser dev` what became of the program, in words that follow its name. */
function end(outcome: string): void {
  if (process.connected) process.send?.(outcome, () => signal('SIGKILL'));
  else signal('SIGKILL');
}

child.on('error', ({ code }: NodeJS.ErrnoException) =>
  end(
    code === 'ENOENT'
      ? 'is not on the PATH. Install it (https://github.com/cloudflare/cloudflared), or leave --tunnel out'
      : `cannot be run (${code})`,
  ),
);
child.on('exit', (code, name) => end(`has ended with ${name ?? `status ${code}`}`));
process.on('SIGTERM', () => child.kill());
process.on('disconnect', stop);
if (!process.connected) stop();
