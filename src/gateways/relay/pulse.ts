import type { Context } from '../../plugins/author/index.ts';

const BEAT_MS = 500;

type Beating = Pick<Context, 'heartbeat'>;

const waiting = new Set<Beating>();
let timer: NodeJS.Timeout | undefined;

/** Beats for a call while it waits on the upstream, since Temporal delivers a cancellation only in answer to a beat. */
export async function withPulse<Result>(call: Beating, upstream: Promise<Result>): Promise<Result> {
  waiting.add(call);
  timer ??= setInterval(beat, BEAT_MS).unref();
  try {
    return await upstream;
  } finally {
    waiting.delete(call);
  }
}

function beat(): void {
  for (const call of waiting) call.heartbeat();
  if (waiting.size > 0) return;
  clearInterval(timer);
  timer = undefined;
}
