// The answers that are played for an operation: the examples in its document, one that is generated, and mutations.
import { parse as parseYaml } from 'yaml';
import type { Random } from '../../bench/support/random.ts';
import { follow, type Raw, type RawOperation } from './openapi-requests.ts';
import {
  fieldsOf,
  isRecord,
  type Key,
  membersOf,
  type RawSchemas,
  requiredIn,
  type Shape,
  tagsOf,
  typesOf,
  valuesOf,
  type Variant,
} from './openapi-schemas.ts';

export interface Answer {
  readonly kind: 'example' | 'generated' | 'mutation';
  /** Where it comes from. */
  readonly label: string;
  readonly status: number;
  readonly mediaType: string;
  readonly text: string;
  /** What the document declares of it. Unset if the text is not JSON. */
  readonly shape?: Shape;
  /** It is generated around the example of a schema inside it. */
  readonly isPartial?: boolean;
}

/** A generated answer has its optional fields down to this depth, and its required ones down to the second. */
const OPTIONAL_DEPTH = 3;
const MAX_DEPTH = 12;

const SCALARS: Readonly<Record<string, Raw>> = {
  string: 'é "text"',
  number: 1.5,
  integer: 7,
  boolean: true,
  null: null,
};

export class Examples {
  readonly #document: Raw;
  readonly #schemas: RawSchemas;
  /** A schema's examples are played once, in the first answer that can hold them. */
  readonly #visited = new Set<Raw>();

  constructor(document: Raw, schemas: RawSchemas) {
    this.#document = document;
    this.#schemas = schemas;
  }

  of({ written }: RawOperation): Answer[] {
    const responses = Object.entries<Raw>(written.responses ?? {}).filter(([key]) => !key.startsWith('x-'));
    const hasSuccess = responses.some(([key]) => key.startsWith('2'));
    // OpenAI keeps its examples beside the operation, where they stand for its first success.
    let vendors = [written['x-oaiMeta']?.examples ?? []].flat().flatMap(({ response }: Raw) => response || []);

    return responses.flatMap(([key, reference]) => {
      const status = key === 'default' ? (hasSuccess ? 500 : 200) : Number(key.replace(/x/gi, '0'));
      const [mediaType, media] = this.#mediaOf(follow(this.#document, reference));
      const isJson = /json|\*\/\*/.test(mediaType) && follow(this.#document, media.schema)?.type !== 'file';
      const shape = this.#schemas.shapeOf(media.schema);
      const given = [...examplesIn(this.#document, media), ...(status < 300 ? vendors : [])];
      if (status < 300) vendors = [];

      const answerOf = (kind: Answer['kind'], label: string, value: Raw): Answer => {
        return {
          kind,
          label: `${key} ${label}`,
          status,
          mediaType: 'application/json',
          text: JSON.stringify(value),
          shape,
        };
      };
      const answers = given.flatMap((example, index): Answer[] => {
        const label = `example ${index + 1}`;
        if (typeof example !== 'string') return [answerOf('example', label, example)];
        const { value, isExact } = readLoosely(example);
        const isStream = /^(?:event|data):/.test(example);
        const verbatim: Answer = {
          kind: 'example',
          label: `${key} ${label}, as text`,
          status,
          mediaType: isStream ? 'text/event-stream' : mediaType,
          text: example,
        };
        if (value === undefined || !isJson) return [verbatim];
        return [answerOf('example', label, value), ...(isExact ? [] : [verbatim])];
      });
      if (!isJson || !media.schema || status >= 300) return answers;
      const generated =
        given.length > 0 ? [] : [answerOf('generated', 'generated', this.#generate(shape, OPTIONAL_DEPTH))];
      const inner = this.#examplesBelow(shape).map(({ path, value }) => ({
        ...answerOf('example', `example at ${path || '/'}`, value),
        isPartial: path !== '',
      }));
      return [...answers, ...generated, ...inner];
    });
  }

  /** The media type that a client of JSON would get, in the form of OpenAPI 3. */
  #mediaOf({ content, schema, examples = {} }: Raw): [string, Raw] {
    const all = Object.entries<Raw>(content ?? examples);
    const [mediaType, media] = all.find(([type]) => type.includes('json')) ?? all[0] ?? ['application/json'];
    return [mediaType, content ? (media ?? {}) : { schema, example: media }];
  }

  /** The examples of a schema and of all that it holds, each inside the least answer that leads to it. */
  #examplesBelow(root: Shape): { path: string; value: Raw }[] {
    const found: { path: string; value: Raw }[] = [];
    const places = [{ shape: root, path: '', wrap: (value: Raw): Raw => value }];
    for (const { shape, path, wrap } of places) {
      for (const variant of shape) {
        const fresh = variant.filter((part) => !this.#visited.has(part));
        for (const part of fresh) this.#visited.add(part);
        for (const example of fresh.flatMap((part) => examplesIn(this.#document, part))) {
          const isText = typeof example === 'string' && typesOf(variant)[0] !== 'string';
          found.push({ path, value: wrap(isText ? (readLoosely(example).value ?? example) : example) });
        }
        const keys: Key[] = [
          ...fieldsOf(fresh),
          ...(fresh.some((part) => part.items) ? [0] : []),
          ...(fresh.some((part) => isRecord(part.additionalProperties)) ? ['key'] : []),
        ];
        for (const key of keys) {
          places.push({
            shape: this.#schemas.memberOf([variant], key),
            path: `${path}/${key}`,
            wrap: (value) => wrap(key === 0 ? [value] : { ...this.#fields(variant, 0, 0), [key]: value }),
          });
        }
      }
    }
    return found;
  }

  #generate(shape: Shape, optionalDepth: number, depth = 0, pick = 0): Raw {
    const variant = shape[pick % shape.length] ?? [];
    const [type = 'null'] = typesOf(variant);
    const values = valuesOf(variant);
    if (values) return values[0];
    if (type === 'object') return this.#fields(variant, optionalDepth, depth);
    if (type !== 'array') return SCALARS[type];
    const items = this.#schemas.memberOf([variant], 0);
    // An item for each variant, so that every branch of a union in a list is played.
    const length = optionalDepth > 0 ? Math.max(items.length, 2) : 0;
    return Array.from({ length }, (_, index) => this.#generate(items, optionalDepth - 1, depth + 1, index));
  }

  #fields(variant: Variant, optionalDepth: number, depth: number): Raw {
    const names = [
      ...(optionalDepth > 0 ? fieldsOf(variant) : tagsOf(variant)),
      ...(depth < MAX_DEPTH ? requiredIn(variant) : []),
    ];
    return Object.fromEntries(
      [...new Set(names)].map((name) => [
        name,
        this.#generate(this.#schemas.memberOf([variant], name), optionalDepth - 1, depth + 1),
      ]),
    );
  }
}

/** Of a media type or of a schema, under the keys of every version and of vendors. */
function examplesIn(document: Raw, holder: Raw): Raw[] {
  const named = [holder.examples, holder['x-examples']].flatMap((examples) =>
    isRecord(examples)
      ? Object.values(examples)
          .map((each) => follow(document, each))
          .map((each) => each.value ?? each.dataValue ?? each.serializedValue)
      : (examples ?? []),
  );
  return [holder.example, holder['x-example'], holder['x-oaiMeta']?.example, ...named].filter(
    (each) => each !== undefined,
  );
}

/** People write examples with trailing commas, bare keys and `...`, which YAML forgives. */
function readLoosely(text: string): { value?: Raw; isExact?: boolean } {
  try {
    return { value: JSON.parse(text), isExact: true };
  } catch {
    try {
      return /^\s*[{[]/.test(text)
        ? { value: parseYaml(text.replace(/^\s*\.{3,}.*$/gm, ''), { logLevel: 'error' }) }
        : {};
    } catch {
      return {};
    }
  }
}

/**
 * An answer with a field missing, one null, one retyped and one added, each at a place that `random` picks. The answers
 * that are made around the examples of one schema are much alike, so each gets two of the four.
 */
export function mutationsOf(answer: Answer, random: Random): Answer[] {
  if (!answer.shape || answer.status >= 300) return [];
  const mutate = (
    name: string,
    fits: (holder: Raw, key: Key) => boolean,
    change: (holder: Raw, key: Key) => void,
  ): Answer[] => {
    const value = JSON.parse(answer.text);
    const places = placesIn(value, '').filter(({ holder, key }) => fits(holder, key));
    if (places.length === 0) return [];
    const { holder, key, path } = places[random.between(0, places.length - 1)]!;
    change(holder, key);
    return [{ ...answer, kind: 'mutation', label: `${answer.label}, ${name} ${path}`, text: JSON.stringify(value) }];
  };
  const isScalar = (holder: Raw, key: Key): boolean =>
    typeof holder[key] === 'number' || typeof holder[key] === 'boolean';
  const otherThan = (old: Raw): Raw =>
    random.shuffled([7, 0.25, 'many', true, [old], { was: old }]).find((each) => typeof each !== typeof old);
  const anywhere = (): boolean => true;
  const quoted = random.between(0, 1)
    ? mutate('text at', isScalar, (holder, key) => (holder[key] = String(holder[key])))
    : [];
  const mutations = [
    ...mutate('without', isRecord, (holder, key) => delete holder[key]),
    ...mutate('null at', anywhere, (holder, key) => (holder[key] = null)),
    ...(quoted.length > 0
      ? quoted
      : mutate('another type at', anywhere, (holder, key) => (holder[key] = otherThan(holder[key])))),
    ...mutate('a new field beside', isRecord, (holder) => (holder.new_field = otherThan(null))),
  ];
  return answer.isPartial ? random.shuffled(mutations).slice(0, 2) : mutations;
}

function placesIn(holder: Raw, at: string): { holder: Raw; key: Key; path: string }[] {
  return membersOf(holder).flatMap(([key, member]) => [
    { holder, key, path: `${at}/${key}` },
    ...placesIn(member, `${at}/${key}`),
  ]);
}
