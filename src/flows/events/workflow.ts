// Runs in Temporal's sandbox, where a change must replay the saved histories in test/.
import {
  allHandlersFinished,
  ApplicationFailure,
  CancellationScope,
  condition,
  continueAsNew,
  defineUpdate,
  type Payload,
  scheduleActivity,
  setHandler,
  workflowInfo,
} from '@temporalio/workflow';
import { fromPayload, toPayload } from '../runs/recorded/protocol.ts';
import { Mailbox, type MailboxState } from './mailbox.ts';
import {
  EVENT_ACTIVITIES,
  EVENT_ATTEMPTS,
  MAILBOX,
  type MailboxAnswer,
  type Offer,
  type OfferOutcome,
  type Sending,
  type Wait,
} from './protocol.ts';

/** Temporal does not count the requests that are in the store, all of which a replay reads. */
const MAX_HISTORY = { events: 1000, bytes: 4 * 1024 * 1024, requestBytes: 64 * 1024 * 1024 };

/** The host that starts a mailbox has this long to make its request. */
const FIRST_REST_MS = 60_000;
const LONGEST_REST_MS = 86_400_000;

/** The `Mailbox` of one event's name and key. It ends when it holds nothing, and the next request starts it again. */
export function RiserMailbox(payload: Payload): Promise<Payload> {
  const { format, ...state } = fromPayload<Partial<MailboxState> & { format: number }>(payload);
  // This fails the task and not the workflow, which waits for a newer host.
  if (format > MAILBOX.format) throw new Error(`the mailbox has the format ${format}`);
  const mailbox = new Mailbox(state, offer, Date.now);

  // A steady stream of requests would leave no moment to continue as new. The host asks again.
  let isClosing = false;
  const validator = (_request: Payload): void => {
    if (isClosing) throw ApplicationFailure.retryable('the mailbox is about to continue as new', MAILBOX.busy);
  };
  let requestBytes = 0;
  let turn: Promise<unknown> = Promise.resolve();
  const serve = <Request>(name: string, answer: (request: Request) => Promise<MailboxAnswer>): void => {
    const inTurn = (request: Payload): Promise<Payload> => {
      requestBytes += request.data?.length ?? 0;
      const answered = turn.then(() => answer(fromPayload(request)));
      turn = answered.catch(() => {});
      return answered.then(toPayload);
    };
    setHandler(defineUpdate<Payload, [Payload]>(name), inTurn, { validator });
  };
  serve(MAILBOX.send, (sending: Sending) => mailbox.send(sending));
  serve(MAILBOX.wait, (wait: Wait) => mailbox.wait(wait));

  return CancellationScope.nonCancellable(async () => {
    for (let restMs = FIRST_REST_MS; restMs > 0; restMs = Math.min(mailbox.endsAt - Date.now(), LONGEST_REST_MS)) {
      isClosing = await condition(() => isHistoryLong() || requestBytes > MAX_HISTORY.requestBytes, restMs);
      await condition(allHandlersFinished);
      if (isClosing) return continueAsNew(toPayload({ format: MAILBOX.format, ...mailbox.state }));
    }
    return toPayload(null);
  });
}

async function offer(argument: Offer): Promise<OfferOutcome> {
  const attempt = (): Promise<Payload> =>
    scheduleActivity(EVENT_ACTIVITIES.offer, [toPayload(argument)], EVENT_ATTEMPTS);
  return fromPayload(await CancellationScope.nonCancellable(attempt));
}

function isHistoryLong(): boolean {
  const { historyLength, historySize } = workflowInfo();
  return historyLength > MAX_HISTORY.events || historySize > MAX_HISTORY.bytes;
}
