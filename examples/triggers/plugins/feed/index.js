import { on, once } from 'node:events';
import { WebSocket } from 'ws';

const PING_MS = 15_000;

/** It ends when the connection does, and the host then calls it again. */
export async function WebSocketFeed({ subscribe, idField }, { config, signal, emit, log }) {
  const socket = new WebSocket(config.url, { handshakeTimeout: PING_MS });
  // Messages are buffered from here on, and the socket is paused while many wait.
  const messages = on(socket, 'message', { signal, close: ['close'], highWaterMark: 100 });
  const watch = watchOver(socket);
  try {
    await once(socket, 'open', { signal });
    if (subscribe) socket.send(subscribe);
    for await (const [data] of messages) {
      const message = objectIn(data);
      if (message) await emit({ message }, { key: message[idField]?.toString() });
      else log.warn('a message is no JSON object, and starts no run');
    }
  } finally {
    clearInterval(watch);
    socket.on('error', () => {}).terminate();
  }
}

/** A connection can die without closing. One that stays silent after a ping is ended. */
function watchOver(socket) {
  let isAlive = true;
  socket.on('pong', () => (isAlive = true)).on('message', () => (isAlive = true));
  return setInterval(() => {
    if (socket.readyState !== WebSocket.OPEN || socket.isPaused) return;
    if (!isAlive) return socket.terminate();
    isAlive = false;
    socket.ping();
  }, PING_MS);
}

function objectIn(data) {
  try {
    const value = JSON.parse(data);
    return value?.constructor === Object ? value : undefined;
  } catch {
    return undefined;
  }
}
