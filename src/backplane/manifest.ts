// Builds the manifest that tells the platform what a host serves. The exported functions run in a helper thread.
import { hash } from 'node:crypto';
import { formatBytes } from '../common/quantities.ts';
import { VERSION } from '../common/version.ts';
import { checksumOf } from '../contracts/revision.ts';
import type { Activity, Hook } from '../plugins/plugin.ts';
import type { Role } from '../schema/contract.ts';
import { maskContract } from '../schema/secrets.ts';
import { toSchemapb } from './schemapb.ts';
import { decode, encode, enumNumber, protoTime, toProtojson } from './wire.ts';

const MANIFEST = 'backplane.v1.Manifest';
export const SDK_VERSION = `riser/${VERSION}`;

/** The most that Consul holds under one key. */
const MAX_BYTES = 512 * 1024;
const MAX_UINT32 = 2 ** 32 - 1;
const ROOM_FOR_VERSION = 128;
const ROLES = ['input', 'output'] as const;

/** A manifest that has no version yet. */
export interface Draft {
  /** A `backplane.v1.Manifest`. */
  readonly bytes: Uint8Array;
  /** The same for equal content, on any host. */
  readonly digest: string;
  /** The schemas that did not fit, such as `Send.input`. */
  readonly leftOut: readonly string[];
}

/** An `Activity`, a `Hook` or a `Workflow` of the manifest. */
interface Entry extends Partial<Record<Role, object>> {
  name: string;
  description?: string;
}

/** What a host serves, each as JSON. */
export interface Declared {
  readonly activities: readonly string[];
  /** Those that are not listed as activities. */
  readonly workflows: readonly string[];
  readonly hooks: readonly string[];
}

export function draftManifest(service: string, texts: Declared): Draft {
  const declared: Activity[] = [];
  const entriesOf = <Operation extends Activity>(
    kind: string,
    operations: readonly string[],
    defaultsOf: (operation: Operation) => object = () => ({}),
  ): Entry[] => {
    const parsed = operations.map((text) => JSON.parse(text) as Operation);
    declared.push(...parsed);
    return parsed
      .filter(({ contract }) => !contract.private)
      .sort((a, b) => (a.name < b.name ? -1 : 1))
      .map((operation) => {
        const { name, description } = operation;
        return { name, description, ...schemasOf(service, kind, operation), ...defaultsOf(operation) };
      });
  };

  const activities = entriesOf('activity', texts.activities, activityDefaults);
  const workflows = entriesOf('workflow', texts.workflows);
  const hooks = entriesOf<Hook>('hook', texts.hooks, ({ required, startToCloseMs }) => ({
    required,
    timeout: protoTime(startToCloseMs),
  }));
  const message = { service, sdkVersion: SDK_VERSION, activities, workflows, hooks };
  const leftOut = cutToSize(message, [...activities, ...workflows, ...hooks]);
  // A contract may change in a way that schemapb cannot show, and the version changes with it all the same. The version is
  // public, so no secret value goes into it.
  const checksums = declared.map(({ name, contract }) => `${name}:${checksumOf(maskContract(contract))}`).sort();
  const bytes = encode(MANIFEST, message);
  const digest = hash('sha256', Buffer.concat([bytes, Buffer.from(checksums.join())])).slice(0, 12);
  return { bytes, leftOut, digest };
}

export function withVersion(draft: Uint8Array, version: string): Uint8Array {
  return encode(MANIFEST, { ...decode(MANIFEST, draft), version });
}

export function manifestJson(bytes: Uint8Array): string {
  return toProtojson(MANIFEST, bytes);
}

function activityDefaults({ contract, startToCloseMs, heartbeatMs, attempts }: Activity): object {
  return {
    kind: enumNumber('backplane.v1.Activity.Kind', contract.kind === 'workflow-activity' ? 'WORKFLOW' : 'ACTIVITY'),
    startToClose: protoTime(startToCloseMs),
    heartbeat: heartbeatMs === undefined ? undefined : protoTime(heartbeatMs),
    retry: { attempts: Math.min(attempts, MAX_UINT32) },
  };
}

function schemasOf(namespace: string, kind: string, { name, contract }: Activity): Partial<Record<Role, object>> {
  const schemaOf = (role: Role, suffix: string): object | undefined => {
    const schema = toSchemapb(contract[role], contract.relay);
    return schema && { id: { namespace, name: `${kind}_${name}_${suffix}`, version: 'v1.0.0' }, ...schema };
  };
  return { input: schemaOf('input', 'in'), output: schemaOf('output', 'out') };
}

/** Takes out schemas, the largest first, until the manifest fits, and says so in each entry's description. */
function cutToSize(message: object, entries: readonly Entry[]): string[] {
  const measureExcess = (): number => encode(MANIFEST, message).length + ROOM_FOR_VERSION - MAX_BYTES;
  let excess = measureExcess();
  if (excess <= 0) return [];

  const schemas = entries.flatMap((entry) =>
    ROLES.flatMap((role) => (entry[role] ? { entry, role, size: encode('schemapb.Schema', entry[role]).length } : [])),
  );
  const leftOut: string[] = [];
  for (const { entry, role, size } of schemas.sort((a, b) => b.size - a.size)) {
    if (excess <= 0) break;
    const note = ` (Its ${role} schema is left out for size.)`;
    entry[role] = undefined;
    entry.description = `${entry.description ?? ''}${note}`.trimStart();
    leftOut.push(`${entry.name}.${role}`);
    // The description may be new, and then has a tag and a length.
    excess -= size - note.length - 4;
  }
  if (measureExcess() > 0) {
    for (const entry of entries) entry.description = undefined;
    leftOut.push('every description');
  }
  if (measureExcess() <= 0) return leftOut;
  throw new Error(`${entries.length} operations do not fit a manifest of ${formatBytes(MAX_BYTES)}: split the service`);
}
