export { DecodeError, type Violation } from '../common/json.ts';

/**
 * A schema as Riser holds it: one self-contained draft 2020-12 document of plain JSON, whatever dialect and however
 * many files it was written in. It can be stored, listed and sent to a thread as it is.
 */
export type Schema = boolean | { readonly [keyword: string]: unknown };

/** Which way a payload travels: to the handler, or back from it. */
export type Role = 'input' | 'output';

/** All that a caller of one activity depends on. A role with no schema carries plain JSON. */
export interface Contract {
  /**
   * Absent for a plain activity. A hook is called by its plugin, which so writes the input and reads the output. A
   * trigger's input is what its listener is given, and its output is what it fires with.
   */
  readonly kind?: 'workflow' | 'workflow-activity' | 'hook' | 'trigger';
  /** Set for an operation of an adopted worker. Its `input` is then the schema of its list of arguments. */
  readonly calling?: 'temporal';
  readonly input?: Schema;
  readonly output?: Schema;
  /** Missing fields stay missing. Always true when `raw` is. */
  readonly relay: boolean;
  /** The handler takes and returns JSON bytes. */
  readonly raw: boolean;
  /** Callable only by this host's own workflows. */
  readonly private: boolean;
}

/** The rules that one side of a contract is read and judged by. For a hook they are those of the other side. */
export function roleOf({ kind }: Pick<Contract, 'kind'>, side: Role): Role {
  if (kind !== 'hook') return side;
  return side === 'input' ? 'output' : 'input';
}
