import type { GrpcServer } from '../backplane/grpc/server.ts';
import type { Registration } from '../backplane/registration.ts';
import { lazy } from '../common/memo.ts';
import type { Core } from '../host/core.ts';

/** A host's part in a backplane installation. Nothing is loaded for a part that is not configured. */
export class Membership {
  readonly #core: Core;
  #grpc: GrpcServer | undefined;
  #registration: Registration | undefined;

  constructor(core: Core) {
    this.#core = core;
    core.loader.onLoaded(async () => this.#registration?.refresh());
    if (core.context.settings.platform.sendsHooks) attachPlatformHooks(core);
  }

  get grpcPort(): number | undefined {
    return this.#grpc?.port;
  }

  get hasJoined(): boolean {
    return this.#registration !== undefined;
  }

  async listen(): Promise<void> {
    const { settings, log } = this.#core.context;
    const { grpc } = settings.platform;
    if (!grpc) return;
    const { listenGrpc } = await import('../backplane/grpc/server.ts');
    this.#grpc = await listenGrpc(this.#core, grpc);
    log.info({ host: grpc.host, port: this.#grpc.port }, 'gRPC port open');
  }

  /** Only a host that has started joins, so one that `--strict` refuses publishes nothing. It does not wait for Consul. */
  async join(): Promise<void> {
    const { consul, grpc } = this.#core.context.settings.platform;
    if (!consul || !grpc || !this.#grpc) return;
    const { Registration } = await import('../backplane/registration.ts');
    this.#registration = new Registration(this.#core, consul, { address: grpc.advertised, port: this.#grpc.port });
  }

  markServing(): void {
    this.#registration?.markServing();
  }

  async leave(): Promise<void> {
    await this.#registration?.leave();
  }

  async close(): Promise<void> {
    await this.#grpc?.close();
  }
}

/** The platform is asked last. Its worker starts with the first load that declares a hook. */
function attachPlatformHooks(core: Core): void {
  const binder = lazy(async () => (await import('../backplane/nexus-hooks.ts')).platformBinder(core));
  core.hookBinders.push({ route: async (call) => (await binder())?.route(call) });
  core.loader.onLoaded(async () => {
    if (core.registry.hooks.size > 0) await binder();
  });
}
