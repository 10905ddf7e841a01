// A recorded run's side of events. It runs in Temporal's sandbox.
import {
  CancellationScope,
  condition,
  defineQuery,
  defineUpdate,
  type Payload,
  setHandler,
  sleep,
  uuid4,
  workflowInfo,
} from '@temporalio/workflow';
import type { WaitListing } from '../../resources/runs.ts';
import type { AwaitedEvent, SentEvent } from '../interpreter/environment.ts';
import { packedRefOf, valueIn } from '../interpreter/value-refs.ts';
import { pathIn } from '../labels.ts';
import type { Plan } from '../plan.ts';
import type { Calls } from '../runs/recorded/calls.ts';
import { fromPayload, toPayload } from '../runs/recorded/protocol.ts';
import { goesWhole } from '../runs/released/commands.ts';
import {
  type Delivery,
  EVENT_ACTIVITIES,
  EVENT_ATTEMPTS,
  type SendArgument,
  WAIT_MESSAGES,
  type WaitArgument,
} from './protocol.ts';

/** A terminated run cannot withdraw its waits. So a mailbox forgets each after a time, and a run that still waits renews it. */
const RENEW_MS = 7 * 86_400_000;
/** Lets an event that ties with the time-out be offered, and a wait whose renewal is late keep its place. */
const MARGIN_MS = 3_600_000;

/** Each wait may be sent an update, of which Temporal allows a run 2,000. */
const MAX_WAITS = 1900;
const MAX_LISTED_KEY = 1000;

interface OpenWait extends AwaitedEvent {
  readonly endsAt: number;
  readonly take: (body: unknown) => void;
}

export class RunEvents {
  readonly #plan: Plan;
  readonly #calls: Calls;
  /** By ticket. */
  readonly #open = new Map<string, OpenWait>();
  #begun = 0;

  constructor(plan: Plan, calls: Calls) {
    this.#plan = plan;
    this.#calls = calls;
    setHandler(defineQuery(WAIT_MESSAGES.list), () => toPayload([...this.#open.values()].map(listingOf)));
    setHandler(defineQuery<Payload, [Payload]>(WAIT_MESSAGES.isOpen), (ticket) =>
      toPayload(this.#open.has(fromPayload(ticket))),
    );
    setHandler(defineUpdate<Payload, [Payload]>(WAIT_MESSAGES.deliver), async (given) => {
      await afterCancellation();
      calls.noteReceived(given);
      const { ticket, body } = fromPayload<Delivery>(given);
      this.#open.get(ticket)?.take(valueIn(body));
      return toPayload(this.#open.delete(ticket));
    });
  }

  /** As `RunEnvironment.wait`. An event that was taken always counts, even one that ties with the time-out. */
  async wait(request: AwaitedEvent, stopped: Promise<void>): Promise<{ body: unknown } | undefined> {
    if (++this.#begun > MAX_WAITS)
      throw new Error(`a run may wait for ${MAX_WAITS} events; split the work between runs`);
    const ticket = uuid4();
    const endsAt = Date.now() + (request.timeoutMs ?? Infinity);
    let arrived: { body: unknown } | undefined;
    const arrival = new Promise<void>((resolve) => {
      const take = (body: unknown): void => {
        arrived = { body };
        resolve();
      };
      this.#open.set(ticket, { ...request, endsAt, take });
    });
    // Only `stopped` ends it early, so that a cancellation is no failure of the step.
    const scope = new CancellationScope({ cancellable: true, parent: new CancellationScope({ cancellable: false }) });
    try {
      await Promise.race([arrival, stopped, scope.run(() => this.#stayEntered(request, ticket, endsAt))]);
    } finally {
      this.#open.delete(ticket);
      scope.cancel();
    }
    return arrived;
  }

  /** As `RunEnvironment.send`. */
  async send({ label, event, key, body }: SentEvent): Promise<void> {
    const whole: SendArgument = { label, event, key, body: packedRefOf(body) };
    const argument = goesWhole(toPayload(whole)) ? whole : { ...whole, body: await this.#calls.store(whole.body) };
    const options = { ...EVENT_ATTEMPTS, cancellationType: 'WAIT_CANCELLATION_COMPLETED', summary: event } as const;
    await this.#calls.ask(EVENT_ACTIVITIES.send, toPayload(argument), options);
  }

  /** Resolves at the time-out. Entering offers the wait the events that are kept, which no short time-out may cut off. */
  async #stayEntered({ label, event, key }: AwaitedEvent, ticket: string, endsAt: number): Promise<void> {
    const { workflowId: id, runId } = workflowInfo();
    const origin = `${this.#plan.flow}@${this.#plan.version}/${pathIn(label)}`;
    const options = { ...EVENT_ATTEMPTS, cancellationType: 'TRY_CANCEL', summary: event } as const;
    for (let leftMs = endsAt - Date.now(); ; leftMs = endsAt - Date.now()) {
      const restMs = Math.max(Math.min(leftMs, RENEW_MS), 1);
      const wait = { id, runId, ticket, origin, until: Date.now() + restMs + MARGIN_MS };
      const argument = toPayload({ label, event, key, wait } satisfies WaitArgument);
      await Promise.all([this.#calls.ask(EVENT_ACTIVITIES.wait, argument, options), sleep(restMs)]);
      if (leftMs <= RENEW_MS) return;
    }
  }
}

/**
 * The SDK starts an update before it applies a cancellation that came in the same task, even an earlier one. This lets
 * that close its waits first, so that the event is kept for another run.
 */
async function afterCancellation(): Promise<void> {
  await Promise.resolve();
  if (CancellationScope.current().consideredCancelled)
    await CancellationScope.nonCancellable(() => condition(() => true));
}

/** A key is left out and not cut short, since a part of a secret could not be masked. */
function listingOf({ label, event, key, endsAt }: OpenWait): WaitListing {
  const until = endsAt === Infinity ? undefined : new Date(endsAt).toISOString();
  return { label, event, key: key.length <= MAX_LISTED_KEY ? key : undefined, until };
}
