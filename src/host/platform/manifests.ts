// Gives each state of a host's contracts a version: `<major>.<seconds since the epoch>.0+<digest>`.
//
// The platform follows the highest version, and never lets a version's content change. The digest sees to the second. The
// time sees to the first, and is moved past every version that is known, so a slow clock does no harm and a roll-back
// sorts later too. A host whose content is that of the highest stored version takes that one, so replicas agree.
import protojson from 'protobufjs/ext/protojson.js';
import type { Core } from '../core.ts';
import type { PluginEntry } from '../registry.ts';
import { type Draft, draftManifest, MANIFEST } from './manifest.ts';
import { encode, messageType } from './wire.ts';

export interface Manifest {
  readonly version: string;
  /** A `backplane.v1.Manifest`. */
  readonly bytes: Buffer;
}

const SEMVER = /^v?(\d{1,15})\.(\d{1,15})\.(\d{1,15})(?:[-+]|$)/;

const ofHost = new WeakMap<Core, Manifests>();

export function manifestsOf(core: Core): Manifests {
  const manifests = ofHost.get(core) ?? new Manifests(core);
  ofHost.set(core, manifests);
  return manifests;
}

export function manifestJson({ bytes }: Manifest): unknown {
  const type = messageType(MANIFEST);
  return protojson.toJson(type, type.decode(bytes));
}

class Manifests {
  readonly #core: Core;
  #drafted: { entries: readonly PluginEntry[]; draft: Draft } | undefined;
  #last: (Manifest & { digest: string; isSettled: boolean }) | undefined;

  constructor(core: Core) {
    this.#core = core;
  }

  /** The manifest of what is served now. Its version is settled the first time that the `stored` ones are given. */
  current(stored?: readonly string[]): Manifest {
    const { message, digest } = this.#draft();
    const last = this.#last;
    if (last?.digest === digest && (last.isSettled || !stored)) return last;
    const superseded = last && last.digest !== digest ? [last.version] : [];
    const version = versionFor(digest, [...(stored ?? []), ...superseded], Date.now());
    const bytes = encode(MANIFEST, { ...message, version });
    this.#last = { version, bytes, digest, isSettled: stored !== undefined };
    return this.#last;
  }

  #draft(): Draft {
    const { registry, context } = this.#core;
    if (this.#drafted?.entries === registry.entries) return this.#drafted.draft;
    const draft = draftManifest(context.settings.service, registry);
    const { leftOut, digest } = draft;
    if (leftOut.length > 0 && digest !== this.#drafted?.draft.digest) {
      context.log.warn(
        { leftOut },
        'the manifest is too large, so the platform cannot check the schemas that it leaves out',
      );
    }
    this.#drafted = { entries: registry.entries, draft };
    return draft;
  }
}

export function versionFor(digest: string, known: readonly string[], now: number): string {
  const numbered = known.flatMap((version) => {
    const [major, minor = 0, patch = 0] = SEMVER.exec(version)?.slice(1).map(Number) ?? [];
    return major === undefined ? [] : { version, major, minor, patch };
  });
  const [highest] = numbered.sort(
    (a, b) => b.major - a.major || b.minor - a.minor || b.patch - a.patch || (a.version < b.version ? 1 : -1),
  );
  if (highest?.version.endsWith(`+${digest}`)) return highest.version;
  return `${highest?.major ?? 0}.${Math.max(Math.floor(now / 1000), (highest?.minor ?? 0) + 1)}.0+${digest}`;
}
