import type { Context } from '../../plugins/author/index.ts';

const BEAT_MS = 500;

type Beating = Pick<Context, 'heartbeat'>;

/** Each is emptied when its call ends, since the old tables of a long-lived Set would keep the call and its input alive. */
const waiting = new Set<{ call: Beating | undefined }>();
let timer: NodeJS.Timeout | undefined;

/** Beats for a call while it waits on the upstream, since Temporal delivers a cancellation only in answer to a beat. */
export async function withPulse<Result>(call: Beating, upstream: Promise<Result>): Promise<Result> {
  const slot: { call: Beating | undefined } = { call };
  waiting.add(slot);
  timer ??= setInterval(beat, BEAT_MS).unref();
  try {
    return await upstream;
  } finally {
    slot.call = undefined;
    waiting.delete(slot);
  }
}

function beat(): void {
  for (const { call } of waiting) call?.heartbeat();
  if (waiting.size > 0) return;
  clearInterval(timer);
  timer = undefined;
}
