// A thread's `ctx.state`. What it needs is loaded by its first use.
import { hash } from 'node:crypto';
import { lazy, remember } from '../../../common/memo.ts';
import { within } from '../../../common/timers.ts';
import type { PluginContext, State } from '../../author/context.ts';
import type { SharedValue } from '../../state/shared-value.ts';
import type { Program } from '../protocol.ts';
import { clientFor } from './activity-context.ts';
import type { Outbox } from './outbox.ts';

const MAX_CLOSE_MS = 90_000;
const REPORT_MS = 1000;

export class ThreadState {
  readonly #program: Program;
  readonly #ctx: Pick<PluginContext, 'log' | 'stopping'>;
  readonly #values = new Map<string, Promise<SharedValue>>();
  readonly #client = lazy(() => clientFor(this.#program.state)());
  #isClosed = false;

  /** The part that a plugin sees. */
  readonly api: State = {
    read: async (key) => (await this.#valueOf(key)).read(),
    replace: async (key, seen, make) => {
      const value = await this.#valueOf(key);
      if (this.#isClosed) throw new Error("the plugin's thread is ending, and could lose a new value of ctx.state");
      return value.replace(seen, make);
    },
  };

  constructor(program: Program, ctx: Pick<PluginContext, 'log' | 'stopping'>) {
    this.#program = program;
    this.#ctx = ctx;
  }

  /** Waits for the values that are being made, and meanwhile keeps the host from ending the thread. */
  async close(outbox: Outbox): Promise<void> {
    this.#isClosed = true;
    if (this.#values.size === 0) return;
    const reports = setInterval(() => outbox.send({ type: 'storing' }), REPORT_MS);
    await within(
      MAX_CLOSE_MS,
      Promise.allSettled([...this.#values.values()].map(async (each) => (await each).close())),
    );
    clearInterval(reports);
  }

  #valueOf(key: string): Promise<SharedValue> {
    return remember(this.#values, key, async () => {
      const { service, state } = this.#program;
      const name = hash('sha256', JSON.stringify([service, key])).slice(0, 32);
      const [{ SharedValue }, { FolderPlace }, remote] = await Promise.all([
        import('../../state/shared-value.ts'),
        import('../../state/folder.ts'),
        state.temporal && import('../../state/temporal.ts'),
      ]);
      return new SharedValue({
        ...this.#ctx,
        folder: new FolderPlace(state.folder, name),
        lastRead: new FolderPlace(state.folder, `${name}.read`),
        temporal: remote && new remote.TemporalPlace(this.#client(), service, name),
        isVisitor: state.isVisitor,
      });
    });
  }
}
