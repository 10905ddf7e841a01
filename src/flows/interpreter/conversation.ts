import type { Step } from '../plan.ts';
import type { Domain } from './domain.ts';
import { endLoop, itemScope, type StartItem } from './loop-run.ts';
import type { Scope } from './scope.ts';
import type { Mark } from './trail.ts';
import type { Received } from './world.ts';

/**
 * A loop over a caller's messages. It may go on for days, so a message that is over leaves no value, no mark,
 * nothing to undo and nothing spent. Only the mark of a step of unknown outcome stays.
 */
export async function converse(step: Step, mark: Mark, scope: Scope, startItem: StartItem): Promise<void> {
  const { trail, world, budget } = scope.run;
  const hear = async (message: unknown, index: number): Promise<void> => {
    const [from, { loopSteps }] = [trail.length, budget];
    const inner = itemScope(scope, step.loop!, message, index, []);
    const item = await new Promise<Mark>((onEnd) => startItem(step, `${mark.label}[${index}]`, inner, onEnd));
    budget.loopSteps = loopSteps;
    if (scope.domain.isStopped) {
      item.heard = message;
      scope.undos.push(...inner.undos);
    } else
      trail.push(
        ...trail.splice(from).filter(({ label, status }) => status === 'unknown' || !label.startsWith(item.label)),
      );
  };
  await hearEach(world.receive!, scope.domain, hear).catch((error: unknown) => scope.fail(mark, error));
  endLoop(step, mark, scope, [], []);
}

/** Hands over a caller's messages one at a time, until they end or the domain stops. */
async function hearEach(
  receive: () => Received | undefined | Promise<Received | undefined>,
  domain: Domain,
  hear: (message: unknown, index: number) => Promise<void>,
): Promise<void> {
  // One subscription serves every wait. A race for each would keep all their messages alive.
  let interrupt: ((nothing: undefined) => void) | undefined;
  void domain.stopped.then(() => interrupt?.(undefined));
  for (let index = 0; !domain.isStopped; index++) {
    const received = await new Promise<Received | undefined>((resolve, reject) => {
      interrupt = resolve;
      Promise.resolve(receive()).then(resolve, reject);
    });
    if (!received || domain.isStopped) return;
    await hear(received.message, index);
  }
}
