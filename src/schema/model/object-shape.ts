import { getOwn } from '../../common/json.ts';
import { remember } from '../../common/memo.ts';
import type { Schema } from '../contract.ts';
import type { Keywords } from '../keywords.ts';
import type { NodeSource } from './document.ts';
import type { Field, ObjectKind, ObjectShape, SchemaNode } from './node.ts';

/** Keywords whose verdict can turn on any key of an object. */
const SEES_EVERY_KEY = [
  'additionalProperties',
  'unevaluatedProperties',
  'patternProperties',
  'propertyNames',
  'minProperties',
  'maxProperties',
  'enum',
  'const',
] as const;

export class MergedObject implements ObjectShape {
  readonly kind: ObjectKind;
  readonly fields = new Map<string, Field>();
  readonly patterns = new Map<string, SchemaNode>();
  readonly others: SchemaNode | undefined;
  readonly keys: SchemaNode | undefined;
  readonly renames: Field[][];
  readonly #node: SchemaNode;
  readonly #source: NodeSource;
  readonly #closed: boolean;
  readonly #byPatterns = new Map<string, SchemaNode>();

  constructor(node: SchemaNode, undeclared: boolean, source: NodeSource) {
    const { parts, mentions } = node;
    const everything = [...parts, ...mentions];
    this.#node = node;
    this.#source = source;
    this.#closed = parts.some((part) => part.additionalProperties === false);
    this.kind = kindOf(undeclared ? everything : parts, everything, source);
    for (const pattern of everything.flatMap((part) => Object.keys(part.patternProperties ?? {}))) {
      this.patterns.set(pattern, this.#nodeFor(undefined, [pattern]));
    }
    this.others = this.#otherKeys(everything);
    const keys = parts.map((part) => part.propertyNames).filter((schema) => schema !== undefined);
    this.keys = keys.length > 0 ? source.nodeAt({ schemas: keys }) : undefined;
    this.#addFields();
    this.renames = renamesAmong(this.fields);
    // Filling one name of a renamed field fills the others, so all stay missing if one must.
    for (const history of this.renames) {
      if (!history.some((field) => field.conditional || field.node.traits.explicitPresence)) continue;
      for (const field of history) Object.assign(field, { conditional: true });
    }
  }

  child(key: string): SchemaNode | undefined {
    const field = this.fields.get(key);
    if (field) return field.node;
    const matched = this.#matching(key);
    if (matched.length === 0) return this.others;
    if (matched.length === 1) return this.patterns.get(matched[0]!);
    return remember(this.#byPatterns, JSON.stringify(matched), () => this.#nodeFor(undefined, matched));
  }

  excludes(key: string): boolean {
    if (!this.#closed || (this.fields.has(key) && this.#node.parts.some((part) => part['x-subtypes']))) return false;
    const matched = this.#matching(key);
    return this.#node.parts.every((part) => namedSchemas(part, key, matched).length === 0);
  }

  #matching(key: string): string[] {
    const matched: string[] = [];
    for (const pattern of this.patterns.keys()) if (this.#source.document.pattern(pattern)(key)) matched.push(pattern);
    return matched;
  }

  #nodeFor(name: string | undefined, matched: readonly string[], extra: readonly Schema[] = []): SchemaNode {
    const schemasIn = (part: Keywords): Schema[] => {
      const named = namedSchemas(part, name, matched);
      return named.length === 0 && part.additionalProperties ? [part.additionalProperties] : named;
    };
    const schemas = [...this.#node.parts.flatMap(schemasIn), ...extra];
    const mentioned = this.#node.mentions.flatMap(schemasIn);
    return this.#source.nodeAt({ schemas, mentioned, undeclared: schemas.length === 0 && this.kind === 'record' });
  }

  #otherKeys(everything: readonly Keywords[]): SchemaNode | undefined {
    const openings = everything.flatMap(openingsOf);
    if (this.kind === 'record' || (openings.length === 0 && this.#node.parts.some(isClosed))) return undefined;
    // With nothing else to evaluate the other keys, `unevaluatedProperties` is just `additionalProperties`.
    const unevaluated = this.#node.parts.map((part) => part.unevaluatedProperties).filter(isOpening);
    return this.#nodeFor(undefined, [], openings.length === 1 ? unevaluated : []);
  }

  #addFields(): void {
    const { parts, mentions, rules } = this.#node;
    const { document } = this.#source;
    const required = new Set(parts.flatMap((part) => part.required ?? []));
    const decisive = new Set([...parts.flatMap(dependencyNames), ...mentions.flatMap(namesIn)]);
    const names = new Set([...parts.flatMap(namesIn), ...decisive]);
    const mostKeys = this.kind === 'record' && this.patterns.size === 0 ? names.size : Infinity;
    const everyKeyDecides = mostKeys > rules.maxProperties || rules.values !== undefined || mentions.some(seesEveryKey);
    for (const name of names) {
      const declarations = parts.flatMap((part) => namedSchemas(part, name, []));
      const written = [...declarations, ...mentions.flatMap((part) => namedSchemas(part, name, []))];
      this.fields.set(name, {
        name,
        node: this.#nodeFor(name, this.#matching(name)),
        required: required.has(name),
        declared: declarations.length > 0,
        conditional: everyKeyDecides || decisive.has(name),
        get description() {
          return document.nearestWith('description', written)?.description;
        },
        get deprecated() {
          return document.nearestWith('deprecated', written)?.deprecated ?? false;
        },
      });
    }
  }
}

function kindOf(deciding: readonly Keywords[], everything: readonly Keywords[], source: NodeSource): ObjectKind {
  const open = everything.some((part) => openingsOf(part).length > 0);
  if (deciding.some((part) => part.properties)) return open ? 'open' : 'record';
  if (deciding.some((part) => part.patternProperties ?? part.propertyNames !== undefined)) return 'map';
  if (!open) return deciding.some(isClosed) ? 'record' : 'free-form';
  return deciding.flatMap(openingsOf).every((schema) => source.nodeOf(schema).anything) ? 'free-form' : 'map';
}

function openingsOf(part: Keywords): Schema[] {
  return [part.additionalProperties, part.unevaluatedProperties].filter(isOpening);
}

function isOpening(schema: Schema | undefined): schema is Schema {
  return schema !== undefined && schema !== false;
}

function isClosed(part: Keywords): boolean {
  return part.additionalProperties === false || part.unevaluatedProperties === false;
}

export function seesEveryKey(part: Keywords): boolean {
  return SEES_EVERY_KEY.some((keyword) => part[keyword] !== undefined && part[keyword] !== true);
}

/** What one part says of a key by its name and by the patterns that it matches. */
function namedSchemas(part: Keywords, name: string | undefined, matched: readonly string[]): Schema[] {
  const byName = name === undefined ? undefined : getOwn(part.properties ?? {}, name);
  const byPattern = matched.map((pattern) => getOwn(part.patternProperties ?? {}, pattern));
  return [byName, ...byPattern].filter((schema) => schema !== undefined) as Schema[];
}

function namesIn(part: Keywords): string[] {
  return [...Object.keys(part.properties ?? {}), ...(part.required ?? []), ...dependencyNames(part)];
}

function dependencyNames({ dependentRequired = {}, dependentSchemas = {} }: Keywords): string[] {
  return [...Object.entries(dependentRequired).flat(2), ...Object.keys(dependentSchemas)];
}

function renamesAmong(fields: ReadonlyMap<string, Field>): Field[][] {
  const renamed = [...fields.values()].filter((field) => field.node.traits.renamedFrom !== undefined);
  const oldNames = new Set(renamed.map((field) => field.node.traits.renamedFrom));
  const histories = renamed
    .filter((field) => !oldNames.has(field.name))
    .map((newest) => {
      const history = new Set([newest]);
      for (const { node } of history) {
        const older = node.traits.renamedFrom === undefined ? undefined : fields.get(node.traits.renamedFrom);
        if (older) history.add(older);
      }
      return [...history];
    });
  return histories.filter((history) => history.length > 1);
}
