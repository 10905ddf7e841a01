// Runs in Temporal's sandbox, where a change must replay the saved histories in test/.
import {
  allHandlersFinished,
  ApplicationFailure,
  CancellationScope,
  condition,
  continueAsNew,
  defaultPayloadConverter as json,
  defineQuery,
  defineUpdate,
  type Payload,
  setHandler,
  workflowInfo,
} from '@temporalio/workflow';
import { Ledger, type LedgerState } from './ledger.ts';
import { LEASE_MS, LIMIT, type Sync } from './protocol.ts';

const MAX_HISTORY = { events: 1000, bytes: 6 * 1024 * 1024 };

/** Temporal allows a workflow ten updates in flight. */
const MAX_LISTENERS = 5;

/** The `Ledger` that all hosts share. It ends when it has nothing to remember, and the next call starts it again. */
export function RiserLimit(payload: Payload): Promise<Payload> {
  const { format, ...state } = json.fromPayload<Partial<LedgerState> & { format: number }>(payload);
  // This fails the task and not the workflow, which waits for a newer host.
  if (format > LIMIT.format) throw new Error(`the limit's state has the format ${format}`);
  const ledger = new Ledger(state);
  const listening = new Map<string, Sync>();
  let isClosing = false;

  const validator = (_request: Payload): void => {
    if (isClosing) throw ApplicationFailure.retryable('the limit is about to continue as new', LIMIT.busy);
  };
  const serve = async (request: Payload): Promise<Payload> => {
    const sync = json.fromPayload<Sync>(request);
    const { session } = sync;
    ledger.sync(sync, Date.now());
    listening.delete(session);
    const isCrowded = sync.isListening && listening.size >= MAX_LISTENERS;
    if (sync.isListening && !isCrowded) {
      listening.set(session, sync);
      await condition(() => isClosing || listening.get(session) !== sync || ledger.hasNews(session));
      if (listening.get(session) === sync) listening.delete(session);
    }
    return json.toPayload({ ...ledger.answer(session, Date.now()), ...(isCrowded && { isCrowded }) });
  };
  setHandler(defineUpdate<Payload, [Payload]>(LIMIT.update), serve, { validator });
  setHandler(defineQuery<Payload>(LIMIT.query), () => json.toPayload(ledger.summary()));

  return CancellationScope.nonCancellable(async () => {
    for (let restMs = LEASE_MS; restMs > 0; restMs = ledger.endsAt(Date.now()) - Date.now()) {
      isClosing = await condition(isHistoryLong, restMs);
      if (!isClosing) continue;
      await condition(allHandlersFinished);
      return continueAsNew(json.toPayload({ format: LIMIT.format, ...ledger.state }));
    }
    isClosing = true;
    await condition(allHandlersFinished);
    return json.toPayload(null);
  });
}

function isHistoryLong(): boolean {
  const { historyLength, historySize } = workflowInfo();
  return historyLength > MAX_HISTORY.events || historySize > MAX_HISTORY.bytes;
}
