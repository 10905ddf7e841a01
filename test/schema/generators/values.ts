import fc from 'fast-check';
import { modelOf } from '../../../src/schema/model/model.ts';
import { NAMES } from './schemas.ts';

const STRINGS = ['', 'a', 'ab', 'b', 'abc', 'Zed 9', '😀😀', 'overlong text'];
const NUMBERS = [0, 1, 2, 4, -1, -3, 6, 0.3, 2.5, 100, 2 ** 31];
const BY_FORMAT = {
  email: 'a@b.co',
  'date-time': '2030-01-31T09:30:00Z',
  date: '2030-01-31',
  uri: 'https://example.com/a',
  uuid: '00000000-0000-4000-8000-000000000000',
  ipv4: '192.0.2.1',
  ipv6: '2001:db8::1',
  hostname: 'example.com',
};
const STRAYS = [null, '', 'a', '42', 0, 1.5, true, [], [null], {}, { a: 1 }, { a: { z: null } }];

/** A repeatable stream of choices, so that a whole value shrinks and replays as one seed. */
export function chooser(seed) {
  let state = seed;
  const below = (count) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * count);
  };
  return { below, pick: (options) => options[below(options.length)], oneIn: (count) => below(count) === 0 };
}

/**
 * JSON values for a schema that `readSchema` returned. Most of them are valid; filter with a decoder where all must
 * be. With `faults`, about that share of positions holds a stray value, an unknown key or no required field.
 */
export function valuesOf(schema, { faults = 0 } = {}) {
  const { root } = modelOf(schema);
  return fc.nat().map((seed) => sampleOf(root, chooser(seed), faults));
}

export function sampleOf(root, choose, faults = 0) {
  const atFault = () => choose.below(1000) < faults * 1000;

  function value(node, depth) {
    if (atFault() || node.anything || depth > 6) return structuredClone(choose.pick(STRAYS));
    if (node.types.size === 0 || (node.nullable && choose.oneIn(4))) return null;
    if (node.tagged) return value(choose.pick(node.tagged.branches).node, depth);
    if (node.unions.length > 0) return value(choose.pick(node.alternatives), depth);
    const listed = node.rules.values ?? (choose.oneIn(3) ? undefined : node.rules.openValues);
    if (listed?.size) return choose.pick([...listed.values()]);
    const type = choose.pick([...node.types]);
    if (type === 'object') return object(node.object, depth + 1);
    if (type === 'array') return array(node, depth + 1);
    if (type === 'boolean') return choose.oneIn(2);
    return type === 'string' ? string(node.rules) : number(node.rules, type);
  }

  const fitting = (options, fits) => choose.pick(!atFault() && options.some(fits) ? options.filter(fits) : options);

  function string({ formats, minLength, maxLength, patterns }) {
    if (formats[0] in BY_FORMAT && !atFault()) return BY_FORMAT[formats[0]];
    const matches = (text) => patterns.every((pattern) => new RegExp(pattern).test(text));
    return fitting(STRINGS, (text) => text.length >= minLength && text.length <= maxLength && matches(text));
  }

  function number({ minimum, maximum, multiplesOf, formats }, type) {
    const whole = type === 'integer' || formats.length > 0;
    const within = (n) => n >= (minimum?.value ?? -Infinity) && n < (maximum?.value ?? 2 ** 31);
    return fitting(NUMBERS, (n) => within(n) && (!whole || n % 1 === 0) && (!multiplesOf.includes(2) || n % 2 === 0));
  }

  function array({ array: shape, rules }, depth) {
    const length = Math.min(rules.minItems + choose.below(depth > 3 ? 1 : 3), atFault() ? 9 : rules.maxItems);
    return Array.from({ length }, (_, index) => value(shape.prefix[index] ?? shape.rest, depth));
  }

  function object(shape, depth) {
    const made = {};
    const olderNames = shape.renames.flatMap((history) => (choose.oneIn(2) ? history.slice(1) : history.slice(0, 1)));
    for (const field of shape.fields.values()) {
      const wanted = field.required || (depth < 4 && !olderNames.includes(field) && !choose.oneIn(3));
      if (wanted !== atFault()) made[field.name] = value(field.node, depth);
    }
    for (const key of [choose.pick(NAMES), choose.pick(NAMES)]) {
      if (shape.fields.has(key) || depth > 3) continue;
      const child = shape.child(key);
      if (child) made[key] = value(child, depth);
      else if (atFault()) made[key] = choose.pick(STRAYS);
    }
    return made;
  }

  return value(root, 0);
}
