import { type handleServerStreamingCall, type handleUnaryCall, status } from '@grpc/grpc-js';
import type { Core } from '../../host/core.ts';
import { encode, messageType } from '../../host/platform/wire.ts';

const WATCH_EVERY_MS = 250;
const KNOWN_SERVICES = ['', 'backplane.v1.ActivityService'];

/** `grpc.health.v1.Health/Check`, which reports the host's readiness. */
export function checkHandler(core: Core): handleUnaryCall<Buffer, Uint8Array> {
  return ({ request }, respond) => {
    const health = healthOf(core, request);
    if (health === 'SERVICE_UNKNOWN') respond({ code: status.NOT_FOUND, details: 'this host has no such service' });
    else respond(null, responseOf(health));
  };
}

/** A watch ends once it has told of a stop, so that it does not hold the port open. */
export function watchHandler(core: Core): handleServerStreamingCall<Buffer, Uint8Array> {
  return (watch) => {
    let told: string | undefined;
    const tell = (): void => {
      const health = healthOf(core, watch.request);
      if (health !== told) watch.write(responseOf(health));
      told = health;
      if (!core.dispatcher.isStopping) return;
      clearInterval(timer);
      watch.end();
    };
    const timer = setInterval(tell, WATCH_EVERY_MS);
    watch.on('cancelled', () => clearInterval(timer));
    tell();
  };
}

function healthOf(core: Core, request: Buffer): string {
  if (!KNOWN_SERVICES.includes(serviceIn(request) ?? '?')) return 'SERVICE_UNKNOWN';
  return core.readiness.ready ? 'SERVING' : 'NOT_SERVING';
}

function serviceIn(request: Buffer): string | undefined {
  try {
    return (messageType('grpc.HealthCheckRequest').decode(request) as { service?: string }).service;
  } catch {
    return undefined;
  }
}

function responseOf(health: string): Buffer {
  return encode('grpc.HealthCheckResponse', { status: health });
}
