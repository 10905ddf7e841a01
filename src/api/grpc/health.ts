import type { Core } from '../../host/core.ts';
import { encode, messageType } from '../../host/platform/wire.ts';
import type { Exchange } from './exchange.ts';
import { CODES } from './statuses.ts';

const WATCH_EVERY_MS = 250;
const KNOWN_SERVICES = ['', 'backplane.v1.ActivityService'];

/** `grpc.health.v1.Health/Check`, which reports the host's readiness. */
export function checkHealth(core: Core, exchange: Exchange): void {
  exchange.read((request) => {
    const health = healthOf(core, request);
    if (health === 'SERVICE_UNKNOWN') exchange.fail({ code: CODES.notFound, message: 'this host has no such service' });
    else exchange.send(responseOf(health));
  });
}

/** A watch ends when it tells of a stop, so that it does not hold the port open. */
export function watchHealth(core: Core, exchange: Exchange): void {
  exchange.read((request) => {
    let told: string | undefined;
    const tell = (): void => {
      const { isStopping } = core.dispatcher;
      const health = healthOf(core, request);
      if (health !== told || isStopping) exchange.send(responseOf(health), isStopping);
      if (isStopping) clearInterval(timer);
      told = health;
    };
    const timer = setInterval(tell, WATCH_EVERY_MS);
    exchange.onLeft(() => clearInterval(timer));
    tell();
  });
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
