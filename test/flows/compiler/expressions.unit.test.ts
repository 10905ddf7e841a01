import fc from 'fast-check';
import { afterEach, expect, test, vi } from 'vitest';
import { interpret, routed } from '../support/compile.ts';

const card = { id: 'a', votes: 3, price: 3, few: [1, 2], tags: ['x', 'y'], owner: null };

/** `c` has the contract of a card, and `t.body` has none. */
async function valueOf(expression: string, body: unknown = {}) {
  const steps = { c: { activity: 'Get', input: 't.query' }, out: { reply: { body: expression }, after: ['c'] } };
  const { replies, stop } = await interpret(routed(steps), { body, query: card });
  return stop ?? replies[0];
}

afterEach(() => vi.unstubAllEnvs());

test.each([
  ['c.votes / 2', 1],
  ['c.price / 2.0', 1.5],
  ['c.price / 2', 1.5],
  ['c.few.map(n, n / c.price)[1] > 0.6', true],
  ['(c.price) / (c.few[1])', 1.5],
  ['c.price == 3', true],
  ['t.body.n * 2 + 1', 6],
  ['t.body.whole * 0.5', 2],
  ['t.body.big + 1', 9007199254740994n],
  ['t.body.constructor + t.body.keys.map(k, k).join("")', 'xab'],
  ['{"b": 1, "a": 2}.map(k, k)', ['a', 'b']],
  ['c.owner == null ? null : c.owner.name', null],
  ['[c.?parent.id, t.body.?nothing.orValue(7)]', [null, 7]],
  ['has(c.parent) || steps.c.skipped', false],
  ['"x" in c.tags && !("z" in (c.tags + c.tags))', true],
  ['timestamp("2030-01-31T09:00:00+01:00") + duration("90m")', '2030-01-31T09:30:00Z'],
  ['[duration("1500ms"), duration("2h").getHours(), int(timestamp(5))]', ['1.5s', 2, 5]],
  ['[b"hi", base64.encode(b"hi"), string(base64.decode("aGk=")), b"hi".base64()]', ['aGk=', 'aGk=', 'hi', 'aGk=']],
  [
    '["a-b-c".replace("-", "$&"), "a-b-c".replace("-", "", 1), "añb".charAt(1), "ab".reverse()]',
    ['a$&b$&c', 'ab-c', 'ñ', 'ba'],
  ],
  ['"%s has %d at %.2f%%".format([c.id, c.votes, c.price])', 'a has 3 at 3.00%'],
  [
    '[math.greatest(1, c.votes), math.least([4, 2.5]), math.abs(-2), math.round(-2.5), math.ceil(1.2)]',
    [3, 2.5, 2, -3, 2],
  ],
  ['[[3, 1], [1]].flatten().distinct().sort() + lists.range(3).slice(1, 3).reverse()', [1, 3, 2, 1]],
  ['["bb", "c", "aa"].sortBy(word, size(word))', ['c', 'bb', 'aa']],
  ['c.few.sortBy(n, -n).map(n, c.tags.sortBy(tag, n > 1.0 && tag == "x")[0])', ['y', 'x']],
  ['["10s", "9s", "1m"].sortBy(span, duration(span))', ['9s', '10s', '1m']],
  ['[[1, [2, [[3]]]].flatten(2), [[1]].flatten(0)]', [[1, 2, [3]], [[1]]]],
  ['[math.greatest(1, 5u, 2.5, 4, 3), math.least(7)]', [5, 7]],
  ['[math.bitShiftLeft(1, 4), math.bitShiftRight(-1, 60), math.bitShiftLeft(1, 200)]', [16, 15, 0]],
  ['"%b %o %x %X %x %.2e".format([5, 8, -255, 255, "hi", 1234.5])', '101 10 -ff FF 6869 1.23e+03'],
  ['[c.?id.optMap(id, id + "!"), c.?parent.optMap(up, up.id), c.?tags.optFlatMap(tags, tags[?5])]', ['a!', null, null]],
  ['[optional.ofNonZeroValue("").orValue("none"), optional.ofNonZeroValue(c.votes).value()]', ['none', 3]],
  ['optional.unwrap([c.?id, t.body.?no]) + [t.body.?no, t.body.?whole].unwrapOpt()', ['a', 4]],
  ['[?c.?id, ?t.body.?no, ",?", ? (c.tags[?1])]', ['a', ',?', 'y']],
  ['{?"id": c.?id, ?"no": t.body.?no, "in": 4 in [?t.body.?whole]}', { id: 'a', in: true }],
  ['[1 < 1.5, 2u > 1, 2.0 >= 2u, t.body.whole == 4.0, c.votes == 3.0]', [true, true, true, true, true]],
  ['[timestamp(timestamp(0)), duration(duration("1s"))]', ['1970-01-01T00:00:00Z', '1s']],
  [
    '[" a,B ".trim().lowerAscii().split(",").join("+"), "abab".substring(1, 3), strings.quote("a")]',
    ['a+b', 'ba', '"a"'],
  ],
  ["{?'x': optional.of(1), 'y': optional.none(), ?'z': optional.none()}", { x: 1, y: null }],
  ['[?optional.of(1), optional.none(), ?optional.none()]', [1, null]],
  ['[[?c.?id, c.?id][1].hasValue(), {?2: c.?id, 1: c.?parent}[1].hasValue()]', [true, false]],
  ['c.tags.map(tag, [?c.?parent, [?optional.of(tag)]])', [[['x']], [['y']]]],
  ["['a😀é'.substring(2), 'a😀é'.substring(1, 2), 'a😀é'.charAt(2), 'a😀'.charAt(2)]", ['é', '😀', 'é', '']],
  ["['a😀é'.indexOf('é'), '😀a😀a'.indexOf('a', 2), '😀'.indexOf('', 1), '😀'.indexOf('a')]", [2, 3, 1, -1]],
  ["['😀a😀a'.lastIndexOf('a'), '😀a😀a'.lastIndexOf('a', 2), '😀'.lastIndexOf('')]", [3, 1, 1]],
  [
    "['a😀é'.split(''), '😀😀é'.split('', 2), 'a,b,c'.split(',', 2), 'a'.split(',', 0)]",
    [['a', '😀', 'é'], ['😀', '😀é'], ['a', 'b,c'], []],
  ],
  ["['ÉA'.lowerAscii(), 'éßa'.upperAscii(), '😀é'.replace('', '-'), '😀é'.reverse()]", ['Éa', 'éßA', '-😀-é-', 'é😀']],
  [
    String.raw`['\u0085\u00a0a \n'.trim(), '\ufeffa'.trim(), strings.quote('\a\v"😀')]`,
    ['a', '\ufeffa', String.raw`"\a\v\"😀"`],
  ],
  ["'%s %s %s'.format([['a', 1.5, null], {'b': 1u, 'a': duration('1s')}, b'hi'])", '[a, 1.5, null] {a: 1s, b: 1} hi'],
  ["'%.0f %.0f %.2f %.2f %.1f'.format([2.5, 3.5, -0.125, 0.135, t.body.big])", '2 4 -0.12 0.14 9007199254740993.0'],
  [
    '[int("-7"), int(-2.9), int(3u), int(t.body.n), uint("7"), uint(c.price), type(1) == int]',
    [-7, -2, 3, 2, 7, 3, true],
  ],
  ['[2024 - 01 - 02, 10-3, 10/2]', [2021, 7, 5]],
  ['c.tags.last().value()', 'y'],
  ['c.id.matches("^(?i)A$") && matches(c.id, "a")', true],
])('%s', async (expression, expected) => {
  const body = { n: 2.5, whole: 4, big: 9007199254740993n, constructor: 'x', keys: { b: 1, a: 2 } };
  expect(await valueOf(expression, body)).toEqual(expected);
});

test('positions in text are those of its code points', async () => {
  const texts = fc.array(fc.constantFrom('a', 'é', '😀', '𝄞'), { minLength: 1, maxLength: 8 });
  const cases = fc.sample(fc.tuple(texts, fc.nat()), { seed: 1, numRuns: 100 });
  const body = cases.map(([points, n]) => ({ text: points.join(''), at: n % points.length }));
  const found = 'e.text.indexOf(e.text.charAt(e.at)), e.text.lastIndexOf(e.text.charAt(e.at))';
  expect(await valueOf(`t.body.map(e, [e.text.substring(e.at), e.text.split(''), ${found}])`, body)).toEqual(
    cases.map(([points, n]) => {
      const at = n % points.length;
      return [points.slice(at).join(''), points, points.indexOf(points[at]!), points.lastIndexOf(points[at]!)];
    }),
  );
});

test('a whole number in the file keeps every digit', async () => {
  const numbers = '[&big 9007199254740993, *big, -9223372036854775808, 0x20000000000001, 1e21]';
  const flow = `triggers: { t: { route: { path: x } } }\nsteps: { a: { after: [t], reply: { body: ${numbers} } } }`;
  const big = 9007199254740993n;
  expect((await interpret(flow)).replies).toEqual([[big, big, -(2n ** 63n), big, 1e21]]);
});

test.each(['UTC', 'America/New_York', 'Australia/Lord_Howe'])('dates read the same on a host in %s', async (zone) => {
  vi.stubEnv('TZ', zone);
  // In Berlin it is 02:30 on the day when New York has no such time.
  const at = 'timestamp(t.body.at)';
  const parts = `[${at}.getHours("Europe/Berlin"), ${at}.getMinutes("+05:30"), ${at}.getDate("America/Los_Angeles"), ${at}.getHours()]`;
  expect(await valueOf(parts, { at: '2030-03-10T01:30:00Z' })).toEqual([2, 0, 9, 1]);
  expect(await valueOf(`${at}.getDayOfYear()`, { at: '2030-07-01T00:00:00Z' })).toBe(181);
  expect(await valueOf(at, { at: '2030-03-10T01:30:00.000' })).toMatchObject({
    message: expect.stringContaining('with its zone'),
  });
});

test('a pattern that would backtrack for years answers', async () => {
  expect(await valueOf('t.body.matches("^(a+)+$")', `${'a'.repeat(100)}!`)).toBe(false);
});

test.each([
  't.body.filter(n, n in t.body)',
  't.body.exists(n, !(n in t.body)) || true',
  't.body.sortBy(n, n in t.body)',
  'lists.range(size(t.body) * 1000)',
])('data cannot make %s cost without bound', async (expression) => {
  const body = Array.from({ length: 5000 }, (_, n) => n);
  expect(await valueOf(expression, body)).toMatchObject({
    kind: 'expression',
    message: expect.stringContaining('costs more than'),
  });
});

test.each([
  ['t.body.a.b', 'step out: t.body.a.b: No such key: a'],
  ['t.body.toString', 'step out: t.body.toString: No such key: toString'],
  ['int(c.id.substring(1))', 'step out: int(c.id.substring(1)): the text is not a whole number'],
  ['int(c.price * 1e30)', 'step out: int(c.price * 1e30): the number is out of the range of an int'],
  ['c.id.substring(2)', 'step out: c.id.substring(2): the position 2 is out of range'],
  ['"%f".format([c.id])', 'step out: "%f".format([c.id]): %f in format() needs a number'],
  ['[?c.?id, c.id.charAt(-1)]', 'step out: [?c.?id, c.id.charAt(-1)]: the position -1 is out of range'],
  ['c.price / 0.0', 'step out: c.price / 0.0: JSON cannot hold the number Infinity'],
])('a failure quotes %s as it was written', async (expression, message) => {
  expect(await valueOf(expression)).toEqual({ kind: 'expression', step: 'out', message });
});
