import type { ServerResponse } from 'node:http';
import type { Core } from '../../host/core.ts';

export const PROBE_ADDRESS = /^\/healthz\/(liveness|readiness)(?:\?|$)/;

export function answerProbe(core: Core, [, probe]: RegExpExecArray, response: ServerResponse): void {
  const state = probe === 'liveness' ? { alive: true } : core.readiness;
  const status = 'ready' in state && !state.ready ? 503 : 200;
  response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(state));
}
