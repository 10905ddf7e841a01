// What the host and a plugin's own process say to each other: the `Pool` interface, as messages.
import type { Failure, Outcome } from '../../envelope/failure.ts';
import type { Call, Pace, PoolEvent, PoolOptions } from './pool.ts';
import type { Fault, HookRequest, Inspection, Operations, Question } from './protocol.ts';

export type ToProcess =
  | { readonly type: 'plan'; readonly plan: PoolOptions }
  | { readonly type: 'serve'; readonly operations: Operations }
  | { readonly type: 'inspect'; readonly question: Question | undefined }
  | { readonly type: 'submit'; readonly id: number; readonly job: Omit<Call, 'settle' | 'heartbeat' | 'callHook'> }
  | { readonly type: 'cancel'; readonly id: number; readonly reason: Failure }
  | { readonly type: 'hook-answer'; readonly serial: number; readonly outcome: Outcome }
  | { readonly type: 'cancelAll'; readonly reason: Failure }
  | { readonly type: 'withhold'; readonly names: readonly string[] }
  | { readonly type: 'rest' | 'announceStop' | 'close' };

export type FromProcess =
  | { readonly type: 'inspected'; readonly inspection: Inspection }
  | { readonly type: 'failed'; readonly fault: Fault }
  | { readonly type: 'settle'; readonly id: number; readonly outcome: Outcome; readonly sentAt: number }
  | { readonly type: 'heartbeat'; readonly id: number; readonly details: string | undefined }
  | { readonly type: 'hook'; readonly id: number; readonly serial: number; readonly request: HookRequest }
  | { readonly type: 'hook-left'; readonly serial: number }
  | { readonly type: 'event'; readonly event: PoolEvent }
  | { readonly type: 'pace'; readonly pace: Pace };

/** Gives a `send` whose messages of one turn of the event loop travel together. */
export function batching<Message>(sendAll: (messages: Message[]) => void): (message: Message) => void {
  let messages: Message[] = [];
  const flush = (): void => {
    const batch = messages;
    messages = [];
    sendAll(batch);
  };
  return (message) => {
    if (messages.push(message) === 1) setImmediate(flush);
  };
}
