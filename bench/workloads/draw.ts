// Draws a schema together with values that fit it, and with what an echo should answer to them. A seed picks names,
// order, bounds and values. It leaves the mix of types alone, so that two seeds give the same amount of work.
import { Random } from '../support/random.ts';

const WORDS = `account amount batch branch carrier city colour country credit depot detail entry group invoice label
  ledger limit market member method note offer order owner parcel period price region report route score season sector
  source stage stock store supply ticket title total unit vendor weight zone`.split(/\s+/);

/** A schema, and a source of its values. */
export interface Part {
  /** Unset for a field that its record does not declare. */
  schema?: object;
  isOptional?: boolean;
  value(): unknown;
}

export type Fields = Record<string, Part>;

/** A schema, the JSON text of a payload, and that of its echo. */
export interface Drawn {
  schema: object;
  sent: string;
  answered: string;
}

/** Stands in a value where decoding changes it. Undefined is a missing field. */
export class Changed {
  readonly sent: unknown;
  readonly answered: unknown;

  constructor(sent: unknown, answered: unknown) {
    this.sent = sent;
    this.answered = answered;
  }
}

export class Draw extends Random {
  readonly #names = new Set<string>();
  readonly #definitions: Record<string, unknown> = {};

  /** The whole document of `root`, and one payload. */
  finish(root: Part): Drawn {
    const value = root.value();
    const schema = { ...root.schema, ...(Object.keys(this.#definitions).length > 0 && { $defs: this.#definitions }) };
    return { schema, sent: textOf(value, 'sent'), answered: textOf(value, 'answered') };
  }

  word(): string {
    return this.pick(WORDS);
  }

  digits(count: number): string {
    return String(this.between(10 ** (count - 1), 10 ** count - 1));
  }

  hex(count: number): string {
    const blocks = Array.from({ length: Math.ceil(count / 7) }, () => this.between(2 ** 24, 2 ** 28 - 1).toString(16));
    return blocks.join('').slice(0, count);
  }

  /** One that no other field has. */
  name(): string {
    const name = `${this.word()}_${this.word()}`;
    if (this.#names.has(name)) return this.name();
    this.#names.add(name);
    return name;
  }

  string(keywords: object, value: () => unknown): Part {
    return { schema: { type: 'string', ...keywords }, value };
  }

  text(keywords: object = {}): Part {
    return this.string(keywords, () => `${this.word()} ${this.digits(4)}`);
  }

  integer(keywords: object = { minimum: this.between(0, 1) }): Part {
    return { schema: { type: 'integer', ...keywords }, value: () => this.between(1, 999_999) };
  }

  number(keywords: object = { maximum: this.between(1000, 9999) }): Part {
    return { schema: { type: 'number', ...keywords }, value: () => this.between(1, 99_999) / 100 };
  }

  boolean(): Part {
    return { schema: { type: 'boolean' }, value: () => this.pick([true, false]) };
  }

  choice(values = this.shuffled(WORDS).slice(0, this.between(3, 5))): Part {
    return this.string({ enum: values }, () => this.pick(values));
  }

  constant(value: string): Part {
    return this.string({ const: value }, () => value);
  }

  email(): Part {
    return this.string({ format: 'email' }, () => `${this.word()}${this.digits(3)}@example.com`);
  }

  uuid(): Part {
    const value = (): string => `${this.hex(8)}-${this.hex(4)}-4${this.hex(3)}-a${this.hex(3)}-${this.hex(12)}`;
    return this.string({ format: 'uuid' }, value);
  }

  dateTime(keywords: object = {}): Part {
    const value = (): string => new Date(this.between(1.6e9, 1.9e9) * 1000).toISOString();
    return this.string({ format: 'date-time', ...keywords }, value);
  }

  /** What an ordinary record holds. */
  scalars(): Part[] {
    const bounded = this.text({ maxLength: this.between(40, 200) });
    return [this.integer(), bounded, this.text(), this.choice(), this.number(), this.boolean(), this.list(this.text())];
  }

  /** Gives the parts names, and an order. */
  fields(parts: Part[]): Fields {
    return Object.fromEntries(this.shuffled(parts).map((part) => [this.name(), part]));
  }

  record(parts: Part[] | Fields, keywords: object = {}): Part {
    const fields = Object.entries(Array.isArray(parts) ? this.fields(parts) : parts);
    const declared = fields.filter(([, { schema }]) => schema);
    const required = declared.filter(([, { isOptional }]) => !isOptional).map(([name]) => name);
    const properties = Object.fromEntries(declared.map(([name, { schema }]) => [name, schema]));
    return {
      schema: { type: 'object', required, properties, ...keywords },
      value: () => Object.fromEntries(fields.map(([name, part]) => [name, part.value()])),
    };
  }

  list(item: Part, keywords: object = {}): Part {
    const value = (): unknown[] => Array.from({ length: this.between(1, 3) }, () => item.value());
    return { schema: { type: 'array', items: item.schema, ...keywords }, value };
  }

  /** A list whose JSON has about this many bytes. */
  filled(item: Part, bytes: number): Part {
    const value = (): unknown[] => {
      const items: unknown[] = [];
      for (let size = 0; size < bytes; size += textOf(items.at(-1), 'sent').length + 1) items.push(item.value());
      return items;
    };
    return { ...this.list(item), value };
  }

  map(member: Part, keywords: object = { additionalProperties: member.schema }): Part {
    const entry = (): [string, unknown] => [`${this.word()}-${this.digits(1)}`, member.value()];
    return {
      schema: { type: 'object', ...keywords },
      value: () => Object.fromEntries(Array.from({ length: 4 }, entry)),
    };
  }

  union(keyword: 'anyOf' | 'oneOf', branches: Part[], keywords: object = {}): Part {
    const schema = { [keyword]: branches.map((branch) => branch.schema), ...keywords };
    return { schema, value: () => this.pick(branches).value() };
  }

  /** `spelling` is the schema that admits the null. */
  nullable(part: Part, spelling: object = { anyOf: [part.schema, { type: 'null' }] }): Part {
    return { schema: spelling, value: () => (this.between(0, 3) === 0 ? null : part.value()) };
  }

  /** Left out of every other record, where it reads as `filledWith`. */
  optional(part: Part, filledWith?: unknown): Part {
    const value = (): unknown => (this.between(0, 1) === 0 ? new Changed(undefined, filledWith) : part.value());
    return { schema: part.schema, isOptional: true, value };
  }

  unknown(part: Part): Part {
    return { value: () => new Changed(part.value(), undefined) };
  }

  /** Moves a schema to `$defs`. `make` gets the reference, so that it can recur. */
  defined(make: (reference: object) => Part): Part {
    const name = this.name();
    const reference = { $ref: `#/$defs/${name}` };
    const part = make(reference);
    this.#definitions[name] = part.schema;
    return { ...part, schema: reference };
  }
}

function textOf(value: unknown, side: keyof Changed): string {
  const text = JSON.stringify(value, (_key, member: unknown) => {
    if (member instanceof Changed) return member[side];
    return typeof member === 'bigint' ? `bigint:${member}` : member;
  });
  return text.replace(/"bigint:(\d+)"/g, '$1');
}
