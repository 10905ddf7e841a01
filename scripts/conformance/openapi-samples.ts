import RandExp from 'randexp';
import type { Schema } from '../../src/schema/contract.ts';
import { compileDecoder } from '../../src/schema/decoder.ts';
import { modelOf } from '../../src/schema/model/model.ts';
import type { Rules, SchemaNode } from '../../src/schema/model/node.ts';

const ATTEMPTS = 40;

/** Optional fields are given down to this depth: every parameter, and every field of the body. */
const OPTIONAL_DEPTH = 2;

/** Holds every character that has a meaning in a URL, a form or a header's list. */
const AWKWARD_TEXT = 'a b/c?d&e=f#g%h+i;é';

const BY_FORMAT: Readonly<Record<string, string>> = {
  byte: Buffer.from([0, 255, 13, 10, 128]).toString('base64'),
  date: '2030-01-31',
  'date-time': '2030-01-31T09:30:00Z',
  email: 'a@example.com',
  uri: 'https://example.com/a',
  url: 'https://example.com/a',
  uuid: '123e4567-e89b-42d3-a456-426614174000',
};

/** An input that the decoder takes. Each attempt picks other branches, and the later ones leave out what is optional. */
export function validInput(schema: Schema): unknown {
  const { root } = modelOf(schema);
  const decoder = compileDecoder(schema, { role: 'input', relay: true });
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    try {
      const optionalDepth = attempt < ATTEMPTS / 2 ? OPTIONAL_DEPTH : 0;
      return JSON.parse(decoder.rewrite(JSON.stringify(sample(root, attempt, optionalDepth))));
    } catch {
      continue;
    }
  }
  throw new Error('no valid input was found');
}

function sample(node: SchemaNode, pick: number, optionalDepth: number): unknown {
  const one = <Option>(options: readonly Option[]): Option => options[pick % options.length] as Option;
  if (node.tagged) return sample(one(node.tagged.branches).node, pick, optionalDepth);
  if (node.unions.length > 0) return sample(one(node.alternatives), pick, optionalDepth);
  if (node.rules.values) return one([...node.rules.values.values()]);
  if (node.anything) return AWKWARD_TEXT;

  const type = !node.typed && node.object.fields.size > 0 ? 'object' : [...node.types][0];
  if (type === 'object') {
    const fields = [...node.object.fields.values()].filter(({ required }) => required || optionalDepth > 0);
    return Object.fromEntries(fields.map((field) => [field.name, sample(field.node, pick, optionalDepth - 1)]));
  }
  if (type === 'array') {
    const { minItems, maxItems } = node.rules;
    const length = Math.min(Math.max(minItems, optionalDepth >= 0 ? 2 : 0), maxItems);
    return Array.from({ length }, (_, index) => sample(node.array.prefix[index] ?? node.array.rest, pick + index, -1));
  }
  if (type === 'string') return text(node.rules);
  if (type === 'boolean') return true;
  return type === undefined ? null : number(node.rules);
}

function text({ formats: [format = ''], patterns: [pattern], minLength, maxLength }: Rules): string {
  if (format in BY_FORMAT) return BY_FORMAT[format] as string;
  if (pattern === undefined) return AWKWARD_TEXT.padEnd(minLength, 'x').slice(0, maxLength);
  return Object.assign(new RandExp(pattern), {
    randInt: (least: number, most: number) => Math.min(least + 1, most),
  }).gen();
}

function number({ minimum, maximum }: Rules): number {
  const least = minimum ? minimum.value + Number(minimum.exclusive) : -Infinity;
  return Math.min(Math.max(1, least), maximum ? maximum.value - Number(maximum.exclusive) : Infinity);
}
