import { canonical } from '../../common/json.ts';
import { remember } from '../../common/memo.ts';
import { valueAt } from '../../common/pointer.ts';
import type { Schema } from '../contract.ts';
import { exactValue } from '../digits.ts';
import { conditionalSchemasOf, type Keywords } from '../keywords.ts';
import { compilePattern, type TextTest } from '../strings.ts';
import { ALL_TYPES, leavesRoomFor, type ValueType } from './node.ts';

/** One schema document, with the facts about its schema objects that hold wherever they are used. */
export class SchemaDocument {
  readonly root: Schema;
  readonly #ids = new Map<object, number>();
  readonly #targets = new Map<string, Schema>();
  readonly #types = new Map<Schema, ReadonlySet<ValueType>>();
  readonly #defaults = new Map<Schema, Keywords | undefined>();
  readonly #patterns = new Map<string, TextTest>();

  constructor(root: Schema) {
    this.root = root;
  }

  idOf(object: object): number {
    return remember(this.#ids, object, () => this.#ids.size);
  }

  pattern(source: string): TextTest {
    return remember(this.#patterns, source, () => compilePattern(source));
  }

  /** The schemas that apply whenever this one does: those of `$ref` and `allOf`. */
  included({ $ref, allOf = [] }: Keywords): readonly Schema[] {
    return $ref === undefined ? allOf : [this.#target($ref), ...allOf];
  }

  /** The schemas directly inside one that apply, always or sometimes, to the same value. */
  applicable(schema: Keywords): Schema[] {
    return [...this.included(schema), ...unionsOf(schema).flat(), ...conditionalSchemasOf(schema)];
  }

  /** The branches of a union that admit something other than null. */
  liveBranches(branches: readonly Schema[]): Schema[] {
    return branches.filter((branch) => this.typesOf(branch).size > 0);
  }

  typesOf(schema: Schema): ReadonlySet<ValueType> {
    if (typeof schema === 'boolean') return schema ? ALL_TYPES : new Set();
    return remember(this.#types, schema, () => {
      const fits = (type: ValueType): boolean => {
        const admitsType = (inner: Schema): boolean => this.typesOf(inner).has(type);
        if (!leavesRoomFor(schema, type) || !this.included(schema).every(admitsType)) return false;
        return unionsOf(schema).every((branches) => branches.some(admitsType));
      };
      return new Set([...ALL_TYPES].filter(fits));
    });
  }

  /** What a schema is merged with: all that it includes, and the X of each "X or null". */
  merged(schema: Keywords): Schema[] {
    const unions = unionsOf(schema).map((branches) => this.liveBranches(branches));
    return [...this.included(schema), ...unions.filter((branches) => branches.length === 1).flat()];
  }

  /**
   * The schema object whose `default` counts. A schema's own default overrides those of what it includes. Among equals
   * the choice goes by value, so that their order does not matter.
   */
  defaultHolder(schemas: readonly Schema[]): Keywords | undefined {
    const holders = schemas.map((schema): Keywords | undefined => {
      if (typeof schema === 'boolean') return undefined;
      if ('default' in schema) return schema;
      return remember(this.#defaults, schema, () => this.defaultHolder(this.merged(schema)));
    });
    return holders
      .filter((holder) => holder !== undefined)
      .sort((a, b) => (canonical(exactValue(a, 'default')) < canonical(exactValue(b, 'default')) ? -1 : 1))[0];
  }

  /** These schemas and all that they are merged with, nearest first. */
  withMerged(schemas: readonly Schema[]): Keywords[] {
    const reached = new Set(schemas);
    for (const schema of reached) {
      if (typeof schema !== 'boolean') for (const inner of this.merged(schema)) reached.add(inner);
    }
    return [...reached].filter((schema) => typeof schema !== 'boolean');
  }

  nearestWith(keyword: keyof Keywords, schemas: readonly Schema[]): Keywords | undefined {
    return this.withMerged(schemas).find((schema) => keyword in schema);
  }

  #target(ref: string): Schema {
    return remember(this.#targets, ref, () => {
      const target = ref.startsWith('#') ? valueAt(this.root, ref.slice(1)) : undefined;
      if (target === undefined) throw new Error(`The schema refers to ${ref}, which it lacks: read it with readSchema`);
      return target as Schema;
    });
  }
}

export function unionsOf({ anyOf, oneOf }: Keywords): (readonly Schema[])[] {
  return [anyOf, oneOf].filter((branches) => branches !== undefined);
}
