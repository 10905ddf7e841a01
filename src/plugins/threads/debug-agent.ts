// Offers the plugins' threads of this process to the debugger's server, which `app/debugger/` runs in the supervisor.
import { once } from 'node:events';
import { Session } from 'node:inspector';
import { WebSocket } from 'ws';
import { debugging } from '../../common/debugging.ts';

/** `message` is the JSON text of a message of the inspector protocol. */
export type ToAgent =
  | { readonly type: 'attach' | 'detach' }
  | { readonly type: 'message'; readonly thread: string; readonly message: string };

export type FromAgent =
  /** Answers `attach`, after `started` for each thread that was running. */
  | { readonly type: 'attached' }
  /** A new thread waits for `Runtime.runIfWaitingForDebugger`. */
  | { readonly type: 'started' | 'ended'; readonly thread: string }
  | { readonly type: 'message'; readonly thread: string; readonly message: string };

interface Attached {
  post(thread: string, message: string): void;
  detach(): void;
}

const DISABLE = JSON.stringify({ id: 0, method: 'Debugger.disable' });
const RUN = JSON.stringify({ id: 0, method: 'Runtime.runIfWaitingForDebugger' });

/** Resolves once it is known whether a debugger is attached, so that no thread starts unseen. */
export async function joinDebugger(url: string): Promise<void> {
  debugging.agentUrl = url;
  const socket = new WebSocket(url, { maxPayload: 0 });
  const send = (message: FromAgent): void => socket.send(JSON.stringify(message));
  let attached: Attached | undefined;
  const receive = (message: ToAgent): void => {
    if (message.type === 'message') return attached?.post(message.thread, message.message);
    attached?.detach();
    attached = message.type === 'attach' ? attach(send) : undefined;
    debugging.isAttached = attached !== undefined;
  };
  socket.on('message', (data: Buffer) => receive(JSON.parse(data.toString()) as ToAgent));
  socket.on('close', () => receive({ type: 'detach' }));
  socket.on('error', () => {});
  await once(socket, 'message');
}

function attach(send: (message: FromAgent) => void): Attached {
  const session = new Session();
  const threads = new Set<string>();
  const post = (sessionId: string, message: string): void =>
    session.post('NodeWorker.sendMessageToWorker', { sessionId, message });
  session.connect();
  session.on('NodeWorker.attachedToWorker', ({ params: { sessionId, workerInfo, waitingForDebugger } }) => {
    // Only its title, such as "[worker 3]", has the thread's id.
    if (debugging.threads.has(Number(/\d+/.exec(workerInfo.title)?.[0]))) {
      threads.add(sessionId);
      send({ type: 'started', thread: sessionId });
    } else if (waitingForDebugger) post(sessionId, RUN);
  });
  session.on('NodeWorker.receivedMessageFromWorker', ({ params: { sessionId, message } }) =>
    send({ type: 'message', thread: sessionId, message }),
  );
  session.on('NodeWorker.detachedFromWorker', ({ params: { sessionId } }) => {
    if (threads.delete(sessionId)) send({ type: 'ended', thread: sessionId });
  });
  session.post('NodeWorker.enable', { waitForDebuggerOnStart: true }, () => send({ type: 'attached' }));
  return {
    post,
    detach() {
      // A thread that is paused, or waits, would stay so after the session has ended.
      for (const thread of threads) for (const message of [DISABLE, RUN]) post(thread, message);
      session.post('NodeWorker.disable');
      session.disconnect();
    },
  };
}
