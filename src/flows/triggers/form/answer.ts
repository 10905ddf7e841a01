// A form's fields, and the decoding of an answer, whose id shows when it is sent again.
import { createCipheriv, createDecipheriv, hash, randomBytes } from 'node:crypto';
import { CallError } from '../../../common/failure.ts';
import type { JsonObject } from '../../../common/json.ts';
import { MASK } from '../../../common/masking.ts';
import { childPointer } from '../../../common/pointer.ts';
import type { Schema, Violation } from '../../../schema/contract.ts';
import { modelOf } from '../../../schema/model/model.ts';
import type { Field as SchemaField, SchemaNode } from '../../../schema/model/node.ts';
import { maskSchema } from '../../../schema/secrets.ts';
import { FaultError, suggest } from '../../problems.ts';
import { type Field, InputDecoder } from '../../public/decoder.ts';

/** The fields that a page has besides those of its schema. */
export const OWN_FIELDS = {
  /** A random id for each time that the page is shown. */
  showing: '.showing',
  /** The secrets of an answer that was refused, sealed. */
  kept: '.kept',
  /** Names a kept secret that is to be left out. */
  dropped: '.dropped',
} as const;

const MAX_UNKNOWN_FIELDS = 10;
const MAX_NAME_LENGTH = 100;
const CIPHER = 'aes-256-gcm';
const NONCE_BYTES = 12;
const TAG_BYTES = 16;

type Entry = [name: string, value: string];

type Kind = 'text' | 'textarea' | 'email' | 'url' | 'date' | 'number' | 'select' | 'checkbox' | 'checkboxes';

const FORMAT_KINDS: Readonly<Record<string, Kind>> = { email: 'email', uri: 'url', date: 'date' };

/** Text that may be longer than this gets several lines. */
const ONE_LINE = 200;

/** One field of a form's schema, as its page shows it. */
export interface Control {
  readonly name: string;
  readonly label: string;
  readonly hint: string | undefined;
  readonly isRequired: boolean;
  readonly kind: Kind;
  /** What is typed in it is masked, and no page holds it in clear. */
  readonly isSecret: boolean;
  readonly options: readonly string[];
  readonly initial: readonly string[];
}

export class Answer {
  readonly showing: string;
  readonly #key: Buffer;
  readonly #entries: Entry[];

  /**
   * `token` is the secret part of the form's link. Every host has it, and the page does not. `showing` is for the answer of
   * a program, which has seen no page.
   */
  constructor(body: string, token: string, showing: string) {
    const sent = new URLSearchParams(body);
    const own: string[] = Object.values(OWN_FIELDS);
    this.showing = sent.get(OWN_FIELDS.showing) || showing;
    this.#key = hash('sha256', token, 'buffer');
    const typed = [...sent].filter(([, value]) => value !== '').map(([name]) => name);
    const replaced = new Set([...typed, ...sent.getAll(OWN_FIELDS.dropped)]);
    this.#entries = [
      ...[...sent].filter(([name]) => !own.includes(name)),
      ...this.#unseal(sent.get(OWN_FIELDS.kept)).filter(([name]) => !replaced.has(name)),
    ];
  }

  /** The same for the same values from the same showing. It gives nothing away, since the link's token goes into it. */
  idWithout(names: readonly string[] = []): string {
    const given = new URLSearchParams(this.#entries.filter(([name, value]) => value !== '' && !names.includes(name)));
    given.sort();
    return hash('sha256', JSON.stringify([this.#key.toString('hex'), this.showing, String(given)]), 'base64url');
  }

  /** What was typed or chosen in a field. */
  textsOf(name: string): string[] {
    return this.#entries.filter((entry) => entry[0] === name && entry[1] !== '').map(([, value]) => value);
  }

  /** Some fields, for a page to send back without holding them in clear. */
  sealed(names: readonly string[]): string {
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv(CIPHER, this.#key, nonce);
    const plain = JSON.stringify(this.#entries.filter(([name]) => names.includes(name)));
    return Buffer.concat([nonce, cipher.update(plain), cipher.final(), cipher.getAuthTag()]).toString('base64url');
  }

  /** A field that is left empty is missing, and a box that is not ticked is false. */
  async decode(
    controls: readonly Control[],
    schema: Schema,
  ): Promise<{ values?: unknown; violations: readonly Violation[] }> {
    const unknownFields = this.#unknownFields(controls);
    if (unknownFields.length > 0) return { violations: unknownFields };
    const decoder = new InputDecoder({ part: 'body', schema });
    const fields = controls.flatMap(({ name, kind }): Field[] => {
      const texts = this.textsOf(name).map((text) => text.replaceAll('\r\n', '\n'));
      if (kind === 'checkbox' && texts.length === 0) return [[name, 'false']];
      const given = kind === 'number' || kind === 'date' ? texts.map((text) => text.trim()).filter(Boolean) : texts;
      return given.map((text) => [name, text]);
    });
    const lists = controls.filter(({ kind }) => kind === 'checkboxes').map(({ name }) => [name, []]);
    // The decoder takes a null for a missing value, and would fill in a zero.
    const nulls = controls
      .filter(({ name, kind }) => kind === 'number' && !decoder.node?.object.child(name)?.nullable)
      .filter(({ name }) => fields.some((field) => field[0] === name && field[1] === 'null'))
      .map(({ name }) => ({ path: childPointer('', name), message: 'must be a number' }));
    try {
      return {
        values: await decoder.read({ as: 'fields', fields, object: Object.fromEntries(lists) as JsonObject }),
        violations: nulls,
      };
    } catch (error) {
      if (error instanceof CallError && error.code === 'bad-input')
        return { violations: [...nulls, ...error.violations] };
      throw error;
    }
  }

  /** A form takes one answer, and a misspelt box would count as not ticked, so a field that the page lacks is refused. */
  #unknownFields(controls: readonly Control[]): Violation[] {
    const names = controls.map(({ name }) => name);
    const unknownFields = [...new Set(this.#entries.map(([name]) => name))].filter((name) => !names.includes(name));
    return unknownFields.slice(0, MAX_UNKNOWN_FIELDS).map((unknown) => {
      const name = unknown.slice(0, MAX_NAME_LENGTH);
      return { path: '', message: `has the field ${name}, which this form lacks. ${suggest(name, names, 'fields')}` };
    });
  }

  /** Whoever has the link can seal anything, so what comes out is read like any other fields. */
  #unseal(sealed: string | null): Entry[] {
    if (!sealed) return [];
    try {
      const bytes = Buffer.from(sealed, 'base64url');
      const decipher = createDecipheriv(CIPHER, this.#key, bytes.subarray(0, NONCE_BYTES), {
        authTagLength: TAG_BYTES,
      });
      decipher.setAuthTag(bytes.subarray(-TAG_BYTES));
      const plain = Buffer.concat([decipher.update(bytes.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]);
      return [...new URLSearchParams(JSON.parse(plain.toString()) as Entry[])];
    } catch {
      throw new CallError({ code: 'bad-input', message: `the field ${OWN_FIELDS.kept} is not from this form's page` });
    }
  }
}

/** Throws a `FaultError` for a schema that a page cannot ask for. */
export function controlsOf(schema: Schema): Control[] {
  const { root, document } = modelOf(schema);
  const declarations = root.parts.map((part) => part.properties).filter((each) => each !== undefined);
  if (declarations.length === 0) return unfit("a form's schema must be an object with properties");
  const masked = modelOf(maskSchema(schema)).root.object;
  // An optional field that comes with a shared schema is left out if a page cannot ask for it.
  const isAsked = ({ name, node, required, declared }: SchemaField): boolean =>
    declared && (required || Object.hasOwn(declarations.at(-1)!, name) || kindOf(node) !== undefined);
  const fields = [...root.object.fields.values()].filter(isAsked);
  return fields.map(({ name, node, required, description }) => {
    const written = declarations.map((properties) => properties[name] ?? true);
    const kind = kindOf(node) ?? unfit(`a page cannot ask for ${name}`);
    const isTyped = !['select', 'checkbox', 'checkboxes'].includes(kind);
    const initial = [masked.child(name)?.traits.default?.value ?? []].flat();
    return {
      name,
      label: document.nearestWith('title', written)?.title ?? labelOf(name),
      hint: description,
      isRequired: required,
      kind,
      isSecret: isTyped && (root.traits.secret || node.traits.secret),
      options: optionsOf(kind === 'checkboxes' ? node.array.rest : node) ?? [],
      initial: initial.filter((value) => value !== MASK).map(String),
    };
  });
}

function kindOf(node: SchemaNode): Kind | undefined {
  const { typed, types, rules, parts } = node;
  if (optionsOf(node)) return 'select';
  if (!typed) return undefined;
  if (types.has('array')) return optionsOf(node.array.rest) && 'checkboxes';
  if (types.has('boolean')) return 'checkbox';
  if (types.has('integer')) return 'number';
  const format = parts.findLast((part) => part.format)?.format ?? '';
  if (!types.has('string') || format === 'binary') return undefined;
  return FORMAT_KINDS[format] ?? (rules.maxLength > ONE_LINE && rules.maxLength < Infinity ? 'textarea' : 'text');
}

/** The values of an enum. A `const` is none: with `true`, it is a box that must be ticked. */
function optionsOf({ parts, rules }: SchemaNode): string[] | undefined {
  const listed = parts.some((part) => part.enum) ? (rules.values ?? rules.openValues) : undefined;
  return listed && [...listed.values()].map(String);
}

/** `firstName` and `first_name` are both "First name". */
function labelOf(name: string): string {
  const words = name.replace(/([a-z])([A-Z])/g, '$1 $2').replace(/[_-]+/g, ' ');
  return words.charAt(0).toUpperCase() + words.slice(1).toLowerCase();
}

function unfit(message: string): never {
  const remedy = 'Give it fields that are text, numbers, booleans, enums or lists of an enum.';
  throw new FaultError({ code: 'invalid-value', message, remedy }, ['schema']);
}
