// Translates a contract's schema into the platform's schemapb.
//
// The platform refuses a binding that does not fit, so what cannot be said exactly is said more loosely: a constraint is
// dropped, and a shape becomes `json`. Each record is translated once. One that a single field holds stays in place; one
// that several do, or that holds itself, goes to `defs`. Only records can be referred to, so depth and a budget of fields
// end every other kind of recursion.
import { RE2JS } from 're2js';
import { MASK } from '../common/masking.ts';
import type { Schema } from '../schema/contract.ts';
import { modelOf } from '../schema/model/model.ts';
import {
  absenceOf,
  type Bound,
  distinctTypes,
  type Field,
  type Rules,
  type SchemaNode,
  type TaggedUnion,
  type ValueType,
} from '../schema/model/node.ts';
import { holdsSecret, maskSchema, mayHaveSecrets } from '../schema/secrets.ts';

interface SchemaMessage {
  fields: FieldMessage[];
  defs?: Record<string, SchemaMessage>;
}

type FieldMessage = Record<string, unknown>;

/** The oneof of a schemapb `Field` that says what its value is, such as `{ case: 'string', value: { minLen: 1 } }`. */
interface Kind {
  readonly case: string;
  readonly value: object;
}

const IDENTIFIER = /^[A-Za-z_]\w*$/;
const MAX_DEPTH = 12;
const MAX_FIELDS = 20_000;
const SCALARS = { string: stringKind, integer: integerKind, number: doubleKind, boolean: boolKind };

const JSON_KIND: Kind = { case: 'json', value: {} };

/** A format that schemapb does not know would fail every value. */
const FORMATS = new Map([
  ...['email', 'url', 'uuid', 'ipv4', 'ipv6', 'hostname', 'date'].map((format) => [format, format] as const),
  ['date-time', 'datetime'],
]);

/** What RE2 reads otherwise than ECMAScript does: most escapes of letters, flags, and some brackets. */
const DIFFERS_IN_RE2 = /\\[^dDwWbBtnr\W]|\(\?[^:]|\[\^?\]|\[:|[^ -~]/;

/** Undefined unless the schema is a record, which is all that schemapb has at the root. With no schema, anything passes. */
export function toSchemapb(schema: Schema | undefined, relay: boolean): SchemaMessage | undefined {
  if (schema === undefined) return undefined;
  const { root } = modelOf(maskSchema(schema));
  return isRecord(root) ? new Translation(relay, mayHaveSecrets(schema)).of(root) : undefined;
}

class Translation {
  readonly #relay: boolean;
  readonly #hasSecrets: boolean;
  readonly #records = new Map<SchemaNode, { schema: SchemaMessage; referrers: FieldMessage[] }>();
  readonly #enclosing = new Set<SchemaNode>();
  #fieldsLeft = MAX_FIELDS;

  constructor(relay: boolean, hasSecrets: boolean) {
    this.#relay = relay;
    this.#hasSecrets = hasSecrets;
  }

  of(root: SchemaNode): SchemaMessage {
    const { fields } = this.#record(root, {});
    const defs: Record<string, SchemaMessage> = {};
    let count = 0;
    for (const { schema, referrers } of this.#records.values()) {
      const name = referrers.length > 1 ? `Record${++count}` : undefined;
      if (name) defs[name] = schema;
      const kind: Kind = name ? { case: 'ref', value: { name } } : { case: 'object', value: { schema } };
      for (const referrer of referrers) referrer.kind = kind;
    }
    return { fields, defs };
  }

  #record(node: SchemaNode, referrer: FieldMessage): SchemaMessage {
    const known = this.#records.get(node);
    known?.referrers.push(referrer);
    if (known) return known.schema;
    const schema: SchemaMessage = { fields: [] };
    this.#records.set(node, { schema, referrers: [referrer] });
    schema.fields = this.#inside(node, () => this.#fieldsOf(node));
    return schema;
  }

  #fieldsOf({ object }: SchemaNode): FieldMessage[] {
    const renamed = new Set(object.renames.flat());
    return [...object.fields.values()].map((field) => this.#field(field, renamed.has(field)));
  }

  /** A renamed field may come under any of its names, so none is required, and no default may fill a second one. */
  #field(field: Field, isRenamed: boolean): FieldMessage {
    const { name, node, description, deprecated } = field;
    const absence = isRenamed ? undefined : absenceOf(field, this.#relay);
    const fallback = absence?.kind === 'default' && absence.value !== MASK ? absence.value : undefined;
    const required = absence?.kind === 'error';
    return Object.assign(this.#value(name, node, fallback), { description, deprecated, required });
  }

  #value(name: string, node: SchemaNode, fallback?: unknown): FieldMessage {
    this.#fieldsLeft -= 1;
    const title = node.parts.find((part) => typeof part.title === 'string')?.title;
    const message: FieldMessage = { name, title, nullable: node.nullable, secret: node.traits.secret };
    const hasRoom = this.#fieldsLeft > 0 && this.#enclosing.size < MAX_DEPTH;
    if (isRecord(node) && (hasRoom || this.#records.has(node))) {
      this.#record(node, message);
      return message;
    }
    const kind = this.#kindOf(node, fallback, hasRoom && !this.#enclosing.has(node));
    // The platform cannot look into `json`, so it must mask all of one that holds a secret.
    if (kind === JSON_KIND && this.#hasSecrets) message.secret = holdsSecret(node);
    return Object.assign(message, { kind });
  }

  #kindOf(node: SchemaNode, fallback: unknown, mayDescend: boolean): Kind {
    const type = soleTypeOf(node);
    if (type === undefined) return JSON_KIND;
    if (type !== 'array' && type !== 'object') return SCALARS[type](node, fallback);
    if (!mayDescend) return JSON_KIND;
    return this.#inside(node, () => {
      if (type === 'array') return this.#list(node);
      return node.tagged ? this.#oneOf(node.tagged) : this.#map(node);
    });
  }

  /** A tuple of schemapb has a fixed length and `prefixItems` does not, so that becomes `json`. */
  #list({ array, rules }: SchemaNode): Kind {
    if (array.prefix.length > 0) return JSON_KIND;
    const sizes = { minItems: countOf(rules.minItems) || undefined, maxItems: countOf(rules.maxItems) };
    return { case: 'list', value: { items: [this.#value('item', array.rest)], ...sizes, unique: rules.uniqueItems } };
  }

  #map({ object: { fields, patterns, others } }: SchemaNode): Kind {
    if (fields.size > 0 || patterns.size > 0 || !others || others.anything) return JSON_KIND;
    return { case: 'map', value: { valueField: this.#value('value', others) } };
  }

  #oneOf({ tag, branches, fallback }: TaggedUnion): Kind {
    const variants = branches.flatMap(({ values, node }) => values.map((value) => ({ value, node })));
    const isPlain = ({ value, node }: (typeof variants)[number]): boolean =>
      typeof value === 'string' && value !== '__proto__' && isRecord(node);
    if (fallback || !variants.every(isPlain)) return JSON_KIND;
    const schemas = variants.map(({ value, node }) => [value as string, { fields: this.#fieldsOf(node) }] as const);
    return { case: 'oneOf', value: { discriminator: tag, variants: Object.fromEntries(schemas) } };
  }

  #inside<Result>(node: SchemaNode, translate: () => Result): Result {
    this.#enclosing.add(node);
    const result = translate();
    this.#enclosing.delete(node);
    return result;
  }
}

function soleTypeOf(node: SchemaNode): ValueType | undefined {
  const [type, ...others] = distinctTypes(node.types);
  return others.length === 0 && node.unions.length === 0 ? type : undefined;
}

/** Whether the node can be schemapb's `object`, into which a binding may write only the keys that it declares. */
function isRecord(node: SchemaNode): boolean {
  if (soleTypeOf(node) !== 'object' || node.tagged) return false;
  const { kind, fields, patterns } = node.object;
  const names = [...fields.keys()];
  return kind === 'record' && patterns.size === 0 && names.length > 0 && names.every((name) => IDENTIFIER.test(name));
}

function stringKind({ rules }: SchemaNode, fallback: unknown): Kind {
  const text = typeof fallback === 'string' ? fallback : undefined;
  const listed = rules.values ?? rules.openValues;
  if (listed) {
    const strings = [...listed.values()].filter((value) => typeof value === 'string');
    const options = strings.map((stringValue) => ({ value: { stringValue } }));
    const chosen = text === undefined ? undefined : { stringValue: text };
    return { case: 'choice', value: { options, default: chosen, open: !rules.values } };
  }
  const value = {
    default: text,
    minLen: countOf(rules.minLength) || undefined,
    maxLen: countOf(rules.maxLength),
    pattern: rules.patterns.find(meansTheSameInRe2),
    format: rules.formats.map((format) => FORMATS.get(format)).find(Boolean),
  };
  return { case: 'string', value };
}

function integerKind({ rules, traits }: SchemaNode, fallback: unknown): Kind {
  const isUnsigned = rules.formats.includes('uint64');
  if (traits.bigint && !isUnsigned && !rules.formats.includes('int64')) return JSON_KIND;
  const fits = (value: unknown): boolean => Number.isSafeInteger(value) && (!isUnsigned || (value as number) >= 0);
  const constraints = { ...numberRules(rules, fallback, fits), multipleOf: rules.multiplesOf.find(fits) };
  return { case: isUnsigned ? 'uint64' : 'int64', value: constraints };
}

/** `multipleOf` is left out: Riser divides decimals, and binary arithmetic would refuse 19.99 as a multiple of 0.01. */
function doubleKind({ rules }: SchemaNode, fallback: unknown): Kind {
  return { case: 'double', value: numberRules(rules, fallback, Number.isFinite) };
}

function boolKind(_node: SchemaNode, fallback: unknown): Kind {
  return { case: 'bool', value: { default: typeof fallback === 'boolean' ? fallback : undefined } };
}

function countOf(limit: number): number | undefined {
  return Number.isSafeInteger(limit) ? limit : undefined;
}

function numberRules(
  { minimum, maximum, values }: Rules,
  fallback: unknown,
  fits: (value: unknown) => boolean,
): object {
  const boundOf = (bound: Bound | undefined, name: string): object | undefined =>
    bound && fits(bound.value) ? { [bound.exclusive ? name : `${name}e`]: bound.value } : undefined;
  const listed = [...(values?.values() ?? [])];
  return {
    default: fits(fallback) ? fallback : undefined,
    ...boundOf(minimum, 'gt'),
    ...boundOf(maximum, 'lt'),
    in: listed.every(fits) ? listed : [],
  };
}

function meansTheSameInRe2(pattern: string): boolean {
  if (DIFFERS_IN_RE2.test(pattern)) return false;
  try {
    RE2JS.compile(pattern);
    return true;
  } catch {
    return false;
  }
}
