import { hash } from 'node:crypto';
import type { Activity } from '../../plugins/plugin.ts';
import { formatBytes } from '../../plugins/quantities.ts';
import type { Role } from '../../schema/contract.ts';
import { maskContract } from '../../schema/secrets.ts';
import { checksumOf } from '../contracts/checksum.ts';
import type { Registry } from '../registry.ts';
import { VERSION } from '../version.ts';
import { toSchemapb } from './schemapb.ts';
import { encode, protoTime } from './wire.ts';

export const MANIFEST = 'backplane.v1.Manifest';
export const SDK_VERSION = `riser/${VERSION}`;

/** The most that Consul holds under one key. */
const MAX_BYTES = 512 * 1024;
const ROOM_FOR_VERSION = 128;
const ROLES = ['input', 'output'] as const;

/** A manifest that has no version yet. */
export interface Draft {
  readonly message: object;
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

type Schemas = Readonly<Partial<Record<Role, object>>>;

/** A reload keeps the declarations of the plugins that it has not changed. */
const translated = new WeakMap<Activity, Schemas>();

export function draftManifest(service: string, registry: Registry): Draft {
  const entriesOf = <Declared extends Activity>(
    kind: string,
    declarations: Iterable<{ activity: Declared }>,
    defaultsOf: (declared: Declared) => object = () => ({}),
  ): Entry[] =>
    Array.from(declarations, ({ activity }) => activity)
      .filter(({ contract }) => !contract.private)
      .sort((a, b) => (a.name < b.name ? -1 : 1))
      .map((declared) => {
        const { name, description } = declared;
        return { name, description, ...schemasOf(service, kind, declared), ...defaultsOf(declared) };
      });

  const plainWorkflows = [...registry.workflows.values()].filter(
    ({ activity }) => activity.contract.kind === 'workflow',
  );
  const activities = entriesOf('activity', registry.listed, activityDefaults);
  const workflows = entriesOf('workflow', plainWorkflows);
  const hooks = entriesOf('hook', registry.hooks.values(), ({ required, startToCloseMs }) => ({
    required,
    timeout: protoTime(startToCloseMs),
  }));
  const message = { service, sdkVersion: SDK_VERSION, activities, workflows, hooks };
  const leftOut = cutToSize(message, [...activities, ...workflows, ...hooks]);
  // A contract may change in a way that schemapb cannot show, and the version changes with it all the same. The version is
  // public, so no secret value goes into it.
  const declared = [...registry.listed, ...plainWorkflows, ...registry.hooks.values()];
  const checksums = declared
    .map(({ activity }) => `${activity.name}:${checksumOf(maskContract(activity.contract))}`)
    .sort();
  const content = Buffer.concat([encode(MANIFEST, message), Buffer.from(checksums.join())]);
  return { message, leftOut, digest: hash('sha256', content).slice(0, 12) };
}

function activityDefaults({ contract, startToCloseMs, heartbeatMs, attempts }: Activity): object {
  return {
    kind: contract.kind === 'workflow-activity' ? 'WORKFLOW' : 'ACTIVITY',
    startToClose: protoTime(startToCloseMs),
    heartbeat: heartbeatMs === undefined ? undefined : protoTime(heartbeatMs),
    retry: { attempts },
  };
}

function schemasOf(namespace: string, kind: string, declared: Activity): Schemas {
  const { name, contract } = declared;
  const schemaOf = (role: Role, suffix: string): object | undefined => {
    const schema = toSchemapb(contract[role], contract.relay);
    return schema && { id: { namespace, name: `${kind}_${name}_${suffix}`, version: 'v1.0.0' }, ...schema };
  };
  const schemas = translated.get(declared) ?? { input: schemaOf('input', 'in'), output: schemaOf('output', 'out') };
  translated.set(declared, schemas);
  return schemas;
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
