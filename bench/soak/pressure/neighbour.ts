import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { figure } from '../../support/report.ts';
import { callUrl, type RiserOptions, type Server } from '../../support/server.ts';
import { peakMb, processTree, resetPeak } from '../../support/usage.ts';
import type { Finding } from '../scenario.ts';

const MEMORY_MB = 1024;
const WORST_MS = 150;

/** A host as a container of 1 GB would hold it. The peak of its memory is checked after each case. */
export function capped(descriptors = 1024, redirection = ''): RiserOptions {
  return {
    flags: ['--memory', `${MEMORY_MB}MB`],
    nodeFlags: [`--max-old-space-size=${MEMORY_MB}`],
    through: ['sh', '-c', `ulimit -n ${descriptors}; exec "$@" ${redirection}`, 'sh'],
  };
}

interface Report {
  calls: number;
  worstMs: number;
  losses: string[];
}

/** Calls the steady plugin of a host that is put under pressure. */
export class Neighbour implements AsyncDisposable {
  readonly findings: Finding[] = [];
  readonly #host: Server;
  readonly #thread: Worker;

  constructor(host: Server) {
    this.#host = host;
    this.#thread = new Worker(new URL('./neighbour-thread.js', import.meta.url), {
      workerData: callUrl(host, 'Steady'),
      execArgv: [],
    });
  }

  /** `work` throws if something is lost or wrong, and otherwise says what happened. */
  async during(what: string, work: () => Promise<string>, limitMs: number | null = WORST_MS): Promise<void> {
    const { pid } = this.#host.program;
    const [, hostPid] = processTree(pid);
    await this.#report();
    resetPeak(pid);
    const outcome = await work().catch((error: Error) => error);
    const { worstMs, losses } = await this.#report();
    const peak = peakMb(pid);
    const fault =
      outcome instanceof Error
        ? outcome.message.replaceAll(/\s+/g, ' ').slice(0, 300)
        : processTree(pid)[1] === hostPid
          ? losses[0] && `the neighbour lost ${losses.length} calls, the first by ${losses[0]}`
          : 'the host ended';
    if (fault) console.error(`${what}: ${fault}\n${this.#host.program.lastWarnings()}`);
    this.findings.push({ what, figure: fault ?? String(outcome), required: 'none lost', holds: !fault });
    this.findings.push({
      what: "The same: its neighbour's worst call, and the host's peak of memory",
      figure: `${figure(worstMs)} ms, ${Math.round(peak)} MB`,
      required: `under ${limitMs === null ? '' : `${limitMs} ms, `}${MEMORY_MB} MB`,
      holds: worstMs < (limitMs ?? Infinity) && peak < MEMORY_MB,
      measured: true,
    });
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.#thread.terminate();
  }

  /** Of the calls since the last report. */
  async #report(): Promise<Report> {
    this.#thread.postMessage('report');
    return (await once(this.#thread, 'message'))[0];
  }
}
