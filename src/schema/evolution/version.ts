// One of the two schemas under comparison, and the budget that bounds the work on them.
import { parseExactly } from '../../common/exact-json.ts';
import { lazy } from '../../common/memo.ts';
import type { Role, Schema } from '../contract.ts';
import { compileDecoder, type Decoder } from '../decoder.ts';
import { Assertions } from '../decoding/assertions.ts';
import { Report, Validator } from '../decoding/validate.ts';
import { type Model, modelOf } from '../model/model.ts';
import type { SchemaNode } from '../model/node.ts';
import { membersOf } from '../model/views.ts';
import { listingSecrets, maskAt, mayHaveSecrets } from '../secrets.ts';

/** How an activity has its payloads decoded. */
export interface Mode {
  readonly relay?: boolean;
  readonly raw?: boolean;
}

/** A node of one version, with what the positions above it mean for its decoding. */
export interface Side {
  readonly version: Version;
  readonly node: SchemaNode;
  /** It is inside an untagged branch or a condition, where a closed object refuses other keys. */
  readonly closed: boolean;
  /** Missing optional fields stay missing here. */
  readonly relay: boolean;
}

/** Steps that one comparison may take. It counts work, not time, so a verdict is the same on every machine. */
const STEPS = 300_000;

/** Levels of unions, conditions and members that one proof may go through. */
const DEPTH = 200;

export class Version {
  readonly id: 'before' | 'after';
  readonly role: Role;
  readonly model: Model;
  readonly root: Side;
  /** Every integer is read exactly, whatever its size. */
  readonly keepsDigits: boolean;
  readonly #decoder: Decoder;
  readonly #assertions: Assertions;
  readonly #listsSecrets: () => boolean;

  constructor(id: Version['id'], schema: Schema | undefined, role: Role, { raw = false, relay = raw }: Mode = {}) {
    this.id = id;
    this.role = role;
    this.model = modelOf(schema ?? true);
    this.root = { version: this, node: this.model.root, closed: false, relay };
    this.keepsDigits = raw && role === 'input';
    this.#decoder = compileDecoder(schema, { role, relay });
    this.#assertions = new Assertions(this.model.document);
    this.#listsSecrets = lazy(() => mayHaveSecrets(schema) && listingSecrets(schema!).size > 0);
  }

  /** Whether the validation stage passes a value. */
  admits(node: SchemaNode, value: unknown): boolean {
    const report = new Report(1);
    new Validator(this.model, this.#assertions).check(node, value, { path: '', report, closed: false });
    return !report.full;
  }

  /** A payload that was made from the schema's own values, without those that are secret. */
  shown(payload: unknown): unknown {
    return this.#listsSecrets() ? maskAt(this.model.root, payload) : payload;
  }

  /** Decodes a whole payload as a host does. Throws a DecodeError. */
  decode(text: string): unknown {
    return this.keepsDigits ? parseExactly(this.#decoder.rewrite(text), false) : this.#decoder.parse(text);
  }
}

export function at(side: Side, node: SchemaNode): Side {
  return { ...side, node };
}

/** The side for a branch or a condition of `side`. */
export function inBranch(side: Side, node: SchemaNode): Side {
  return { ...side, node, closed: true, relay: true };
}

/** Whether validation refuses a key for its name alone. */
export function refuses({ node, closed }: Side, key: string): boolean {
  return (closed || node.object.kind === 'map') && node.object.excludes(key);
}

export class OutOfBudget extends Error {
  override readonly name = 'OutOfBudget';
}

export class Budget {
  #left: number;
  #depth = 0;

  constructor(steps = STEPS) {
    this.#left = steps;
  }

  spend(steps = 1): void {
    this.#left -= steps;
    if (this.#left < 0) throw new OutOfBudget();
  }

  /** Takes a step that may recurse. */
  nested<Result>(step: () => Result): Result {
    this.spend();
    if (this.#depth >= DEPTH) throw new OutOfBudget();
    this.#depth++;
    try {
      return step();
    } finally {
      this.#depth--;
    }
  }
}

/** Whether `test` holds for a node or for any of its members, at any depth and in any tagged branch. */
export function someNodeBelow(root: SchemaNode, budget: Budget, test: (node: SchemaNode) => boolean): boolean {
  const reached = new Set([root]);
  for (const node of reached) {
    budget.spend();
    if (test(node)) return true;
    for (const member of membersOf(node)) reached.add(member);
  }
  return false;
}
