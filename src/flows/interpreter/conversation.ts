import type { Domain } from './domain.ts';
import type { Received } from './world.ts';

/** Hands over a caller's messages one at a time, until they end or the domain stops. */
export async function hearEach(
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
