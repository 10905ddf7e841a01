// Gives each state of a host's contracts a version: `<major>.<seconds since the epoch>.0+<digest>`.
//
// The platform follows the highest version, and never lets a version's content change. So the digest covers the content,
// and the time is moved past every version that is known: a slow clock does no harm, and a roll-back sorts later too.
// A host whose content is that of the highest stored version takes that one, so replicas agree.
import pLimit from 'p-limit';
import { helperFor } from '../common/helper-threads.ts';
import { textsOf } from '../common/turns.ts';
import type { PluginEntry, Registry } from '../host/registry.ts';
import type { Settings } from '../settings/settings.ts';
import type { Logger } from '../telemetry/log.ts';
import type * as Thread from './manifest.ts';

export interface Manifest {
  readonly version: string;
  /** A `backplane.v1.Manifest`. */
  readonly bytes: Buffer;
}

const SEMVER = /^v?(\d{1,15})\.(\d{1,15})\.(\d{1,15})(?:[-+]|$)/;

const inThread = helperFor<typeof Thread>(new URL('./manifest.js', import.meta.url));

interface ManifestParts {
  readonly settings: Settings;
  readonly log: Logger;
  readonly registry: Registry;
}

export class Manifests {
  readonly #parts: ManifestParts;
  readonly #oneAtATime = pLimit(1);
  #drafted: { entries: readonly PluginEntry[]; draft: Thread.Draft } | undefined;
  #last: (Manifest & { digest: string; isSettled: boolean }) | undefined;

  constructor(parts: ManifestParts) {
    this.#parts = parts;
  }

  /** The manifest of what is served now. Its version is settled the first time that the `stored` ones are given. */
  current(stored?: readonly string[]): Promise<Manifest> {
    return this.#oneAtATime(async () => {
      const { bytes: draft, digest } = await this.#draft();
      const last = this.#last;
      if (last?.digest === digest && (last.isSettled || !stored)) return last;
      const superseded = last && last.digest !== digest ? [last.version] : [];
      const version = versionFor(digest, [...(stored ?? []), ...superseded], Date.now());
      const bytes = Buffer.from(await inThread('project', 'withVersion', draft, version));
      return (this.#last = { version, bytes, digest, isSettled: stored !== undefined });
    });
  }

  async #draft(): Promise<Thread.Draft> {
    const { registry, settings, log } = this.#parts;
    const { entries, listed } = registry;
    if (this.#drafted?.entries === entries) return this.#drafted.draft;
    const plainWorkflows = [...registry.workflows.values()].filter(
      ({ activity }) => activity.contract.kind === 'workflow',
    );
    const [activities = [], workflows = [], hooks = []] = await Promise.all(
      [listed, plainWorkflows, [...registry.hooks.values()]].map((each) =>
        textsOf(each.map(({ activity }) => activity)),
      ),
    );
    const draft = await inThread('project', 'draftManifest', settings.service, { activities, workflows, hooks });
    const { leftOut, digest } = draft;
    if (leftOut.length > 0 && digest !== this.#drafted?.draft.digest) {
      log.warn({ leftOut }, 'the manifest is too large, so the platform cannot check the schemas that it leaves out');
    }
    this.#drafted = { entries, draft };
    return draft;
  }
}

export function manifestJson({ bytes }: Manifest): Promise<string> {
  return inThread('project', 'manifestJson', bytes);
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
