// To add a kind of trigger, write a `TriggerKind` in a file of this folder and list it in kinds.ts. Then run
// `npm run schemas`. webhook/ is an example with an address, plugin.ts of a lease, and schedule.ts of a schedule.
import { hash } from 'node:crypto';
import type * as z from 'zod';
import type { HookBinder } from '../../host/hooks.ts';
import type { Registry } from '../../host/registry.ts';
import type { Schema } from '../../schema/contract.ts';
import type { FileStore } from '../../store/files.ts';
import type { TriggerName } from '../../temporal/names.ts';
import type { ScheduleSettings } from '../../temporal/schedules/schedules.ts';
import type { Catalog } from '../catalog.ts';
import type { Leases } from '../leases/leases.ts';
import type { InputDecoder, InputSpec } from '../public/decoder.ts';
import type { InputName } from '../public/file-references.ts';
import type { Router } from '../public/router.ts';
import type { Launcher } from '../runs/launcher.ts';
import type { RunParts } from '../runs/runs.ts';

/** What only one trigger may have: an address on the public port, or a name such as `the hook Notify`. */
export type Claim = { readonly methods?: readonly string[]; readonly path: string } | { readonly name: string };

/** What the compiler must know of a trigger. */
export interface Declaration {
  /** What it fires with. `run --fire` may leave out the fields that are not required. */
  readonly event: Schema | undefined;
  /** Set when the flow's `result` answers it. Without a schema, any JSON does. One that `isOptional` may be null. */
  readonly result?: { readonly schema: Schema | undefined; readonly isOptional?: true };
  /** The schema of its setting `with`, for the compiler to check a `with` that comes from the trigger's baked `input`. */
  readonly with?: Schema;
  /** A loop over its `messages` takes them as they come. */
  readonly hasMessages?: boolean;
  /** That loop answers a message that it cannot handle with an error, and goes on. */
  readonly refusesMessages?: boolean;
  /** Its caller gets a 500 unless a `reply` step runs, so the compiler warns of a flow in which none may. */
  readonly needsReply?: boolean;
  /** Why it cannot have `maxRunning` or `debounce`, or a `key` for them. */
  readonly refusedLimits?: Readonly<Partial<Record<'maxRunning' | 'debounce' | 'key', string>>>;
  /** A run that has not replied in this time is cancelled. */
  readonly patienceMs?: number;
}

/** A trigger that is switched on. */
export interface LiveTrigger<Settings> extends TriggerName {
  /** For a kind with a `secretPath`. It stays the same until an operator rotates it. */
  readonly token?: string;
  /** With those that the bake supplies. A secret is still a reference. */
  readonly settings: Settings;
  readonly launcher: Launcher;
  /** When its flow was last activated or resynced, in ISO 8601. */
  readonly activatedAt: string;
}

/** The parts of the host that a kind's `prepare` may use. */
export interface Services extends Pick<RunParts, 'settings' | 'log' | 'dispatcher' | 'temporal' | 'secrets'> {
  readonly registry: Registry;
  /** Aborts when the host begins to stop. */
  readonly stopping: AbortSignal;
  readonly leases: Leases;
  readonly router: Router;
  readonly files: FileStore;
  /** Makes the decoder of a public caller's body, query or message. */
  readonly decoderFor: (part: InputName, schema: unknown, more?: Partial<InputSpec>) => InputDecoder;
  readonly hooks: Map<string, HookBinder>;
  /** The value of `${env:…}` or `${file:…}` on this host. Throws when it has none. */
  readonly secret: (reference: string) => string;
}

/** Switches a trigger on, on this host. Neither it nor the function that it returns, which switches it off, may fail. */
export type SwitchOn = () => () => void;

export interface TriggerKind<Settings = Record<string, unknown>> {
  /** Its settings. The descriptions go into the flows' JSON Schema. */
  readonly format: z.ZodObject & z.ZodType<Settings>;
  /** The setting that is meant when the flow gives text in place of the mapping. */
  readonly shorthand?: string;
  /** The settings that hold a JSON Schema or the path of one. The kind gets them read. */
  readonly schemas?: readonly string[];
  /** The settings, besides `schemas`, that `input` cannot supply because the compiler needs them. */
  readonly fixed?: readonly string[];
  /**
   * Runs in the compiler. `settings` lacks those that the bake supplies, which `supplied` names. Throws a `FaultError`,
   * with the setting as its path.
   */
  declare(settings: Partial<Settings>, catalog: Catalog, supplied: readonly string[]): Declaration;
  claim?(settings: Partial<Settings>): Claim | undefined;
  /**
   * Does all that can fail, and changes nothing. It runs before an activation is stored, where a throw refuses the
   * command, and then on every host of the queue. A kind whose runs Temporal starts needs none.
   */
  prepare?(trigger: LiveTrigger<Settings>, services: Services): SwitchOn | Promise<SwitchOn>;
  /** Only outside services call it, so a listing warns when the host has no public URL. */
  readonly needsPublicAddress?: boolean;
  /** A listing shows its address with `ws:`. */
  readonly isWebSocket?: boolean;
  /** The setting that names an activity or a listener which it calls, and which a reload must therefore not remove. */
  readonly calleeSetting?: string;
  /** What a listing shows of one that has no address. */
  summary?(settings: Settings): string | undefined;
  /** Its address, when that must not be guessed. */
  secretPath?(token: string): string;
  /** The schedule that Temporal keeps for it while it is on. */
  schedule?(this: void, trigger: LiveTrigger<Settings>): ScheduleSettings;
  /** It runs on one host at a time: the one to which its `RiserTrigger` workflow has given the work, called its lease. */
  readonly isLeased?: boolean;
}

/** Whether a trigger's runs are Temporal workflows. A kind whose runs may stay in memory has the setting `recorded`. */
export function isRecorded({ recorded }: { readonly recorded?: unknown }): boolean {
  return recorded !== false;
}

/** An outside id as the end of a run's id. One that would not be readable there is replaced by its digest. */
export function runKeyOf(id: string): string {
  return /^[\w.:@-]{1,128}$/.test(id) ? id : `~${hash('sha256', id, 'base64url')}`;
}
