// What a host suggests for a contract, from the payloads that have not fitted it.
import type { Location } from '../common/problem.ts';
import type { Role } from '../schema/contract.ts';

/** The gate accepts `actions` or `patch`, applied as a whole. A plugin has at most one of the two. */
export interface Suggestion {
  plugin: string;
  folder: string;
  /** Those of an OpenAPI Overlay, to follow the gateway's own overlays. */
  actions: OverlayAction[];
  patch: PatchOperation[];
  notes: SuggestionNote[];
}

export interface OverlayAction {
  target: string;
  /** Set when the target is in another file of the document. */
  'x-riser-file'?: string;
  update?: Record<string, unknown>;
  remove?: true;
}

/** An operation of JSON Patch (RFC 6902), whose readers ignore `file`. */
export interface PatchOperation {
  /** From the project's folder. */
  file: string;
  op: 'add';
  path: string;
  value: unknown;
}

/** What became of one count of an activity's `mismatches`. */
export interface SuggestionNote extends Location {
  activity: string;
  role: Role;
  path: string;
  count: number;
  /**
   * - `added`: it is in the change.
   * - `by-hand`: its cure is in code or in a gRPC service's descriptors, or needs a value.
   * - `breaking`: the gate would refuse its cure.
   * - `left`: no change of a schema would help, or none is needed.
   */
  outcome: 'added' | 'by-hand' | 'breaking' | 'left';
  message: string;
  /** A cure that is not part of the change. */
  actions?: OverlayAction[];
}
