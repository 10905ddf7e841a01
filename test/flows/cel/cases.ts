// Expressions with their values or failures, which the interpreter alone and a host must both give.

/** U+FF5E comes before the emoji, whose first UTF-16 unit comes before it. */
export const [WAVE, SMILE] = ['\uff5e', '\u{1f600}'];

export const BODY = JSON.stringify({
  at: '2030-01-31T09:00:00Z',
  later: '2030-01-31T09:01:30.250Z',
  fine: '2030-01-31T09:00:00.000000001Z',
  wave: WAVE,
  smile: SMILE,
  texts: [SMILE, WAVE, 'z'],
  byText: { [SMILE]: 3, [WAVE]: 2, z: 1 },
  odd: JSON.parse('{"__proto__": 1, "constructor": 2, "prototype": 3}'),
  one: 1,
  nothing: null,
  rows: [{ name: 'a' }, { size: 1 }],
  empty: '',
});

/** `$` stands for the request's body. */
export const VALUES: [expression: string, value: unknown][] = [
  ['timestamp($.at) - timestamp($.later)', '-90.25s'],
  [
    "[duration('-0.5s'), duration('1s') - duration('1.25s'), duration('-1.5s') + duration('0.75s')]",
    ['-0.5s', '-0.25s', '-0.75s'],
  ],
  [
    "[duration('1ns'), duration('-1h1.5m'), duration('.5us'), duration('0')]",
    ['0.000000001s', '-3690s', '0.0000005s', '0s'],
  ],
  ["duration('-90.25s') == timestamp($.at) - timestamp($.later)", true],
  ["duration('2400h1ns') > duration('2400h')", true],
  ["[duration('-90.25s')].map(d, [d.getMinutes(), d.getSeconds(), d.getMilliseconds()])", [[-1, -90, -250]]],
  ["string(duration('1h') + timestamp($.at))", '2030-01-31T10:00:00Z'],
  ["(duration('1h') + timestamp($.at)).getHours()", 10],
  ['[timestamp($.at) == timestamp($.fine), timestamp($.at) < timestamp($.fine)]', [false, true]],
  [
    "[timestamp($.fine), timestamp($.at) + duration('1us'), timestamp($.at) + duration('0.5s')]",
    ['2030-01-31T09:00:00.000000001Z', '2030-01-31T09:00:00.000001Z', '2030-01-31T09:00:00.500Z'],
  ],
  ['[$.fine, $.at].sortBy(text, timestamp(text))[0]', '2030-01-31T09:00:00Z'],
  [
    "[timestamp(0) - duration('1ns')].map(at, [at, int(at), at.getMilliseconds()])",
    [['1969-12-31T23:59:59.999999999Z', -1, 999]],
  ],
  [
    "[timestamp('2032-02-29T00:30:00+01:00'), timestamp('0099-01-01T00:00:00Z')]",
    ['2032-02-28T23:30:00Z', '0099-01-01T00:00:00Z'],
  ],
  // The host is in New York, which has no 02:30 on this day.
  ["['UTC', 'Asia/Kathmandu', '-00:45'].map(zone, timestamp('2030-03-10T02:30:00Z').getHours(zone))", [2, 8, 1]],
  ["[0, 1].map(n, timestamp(1901149199 + n).getHours('Europe/Oslo'))", [1, 3]],
  ["[size(b'é'), b'é' == bytes('é'), b'\\xe9'.hex(), string(b'é' + bytes($.smile))]", [2, true, 'e9', `é${SMILE}`]],
  [
    "[size(br'\\n'), size(r'\\'), size(string(b'\\xef\\xbb\\xbf')), b'a' < b'ab', bytes($.wave) < bytes($.smile)]",
    [2, 1, 1, true, true],
  ],
  [
    "{'prototype': $.one, 'constructor': 2, '__proto__': 3}",
    JSON.parse('{"prototype": 1, "constructor": 2, "__proto__": 3}'),
  ],
  ["$.odd.map(key, {key: $.odd[key]}[key]) + [$.odd.__proto__ + {'constructor': 1}.constructor]", [1, 2, 3, 2]],
  [
    "['toString' in {'a': 1}, has($.odd.valueOf), $.odd == {'__proto__': 1, 'constructor': 2, 'prototype': 3}]",
    [false, false, true],
  ],
  [
    "{10: 'a', 9u: 'b', true: 'c', 'k': 'd'}.map(key, [key, type(key)])",
    [
      [true, 'bool'],
      [9, 'uint'],
      [10, 'int'],
      ['k', 'string'],
    ],
  ],
  [
    "[{1: 'int', '1': 'text'}[$.one], {1u: 'uint'}[1.0], $.one in {'1': 0, true: 0}, {1: 0} == {'1': 0}]",
    ['int', 'uint', false, false],
  ],
  ['[$.wave < $.smile, $.wave >= $.smile, math.greatest($.texts) == $.smile]', [true, false, true]],
  [
    '[$.texts.sort(), $.texts.sortBy(text, text)]',
    [
      ['z', WAVE, SMILE],
      ['z', WAVE, SMILE],
    ],
  ],
  ["[$.byText.map(key, $.byText[key]), '%s'.format([$.byText])]", [[1, 2, 3], `{z: 1, ${WAVE}: 2, ${SMILE}: 3}`]],
  ["[[$.one] == [1u], $.one == 'a', $.rows[0] == $.rows[1], $.?one == optional.of(1.0)]", [true, false, false, true]],
  ["[1, 1u, 1.0, '1', b'1', 'MQ==', timestamp($.at), $.at].distinct().size()", 6],
  ['[type([1, 2.5][0]), type($.nothing), type(timestamp(0))]', ['int', 'null_type', 'google.protobuf.Timestamp']],
  ['[has($.rows[0].name), has($.nothing.name), $.?nothing.name.orValue(0), math.ceil($.one)]', [true, false, 0, 1]],
  ["[{'a-b': .5}.`a-b`, false == false < true, math.bitNot(0u) > 1]", [0.5, false, true]],
];

export const FAILURES: [expression: string, message: string][] = [
  ...['2030-02-30', '2030-02-29', '2100-02-29', '2030-04-31'].map((day): [string, string] => [
    `timestamp('${day}T00:00:00Z' + $.empty)`,
    'a date that the calendar has',
  ]),
  ["timestamp('2030-01-31T24:00:00Z' + $.empty)", 'a time with its zone'],
  ['timestamp($.one * 253402300800)', 'the years 1 to 9999'],
  ["timestamp($.at).getHours('+25:99')", 'a time zone is'],
  ["timestamp($.at).getHours('Europe/Atlantis')", 'Europe/Atlantis'],
  ["duration('s' + $.empty)", 'such as 1h30m'],
  ["duration('3000000h' + $.empty)", '292 years'],
  ["string(b'\\xff' + bytes($.empty))", 'not UTF-8'],
  ["double('0x10' + $.empty)", 'not a number'],
  ['-(-9223372036854775807 - $.one)', 'out of the range of an int'],
  ['-9223372036854775808 / -$.one', 'out of the range of an int'],
  ['math.abs(-9223372036854775807 - $.one)', 'out of the range of an int'],
  ['math.abs($.at)', 'math.abs(string)'],
  ['{1: 0, $.one: 0}', 'the key 1 twice'],
  ['{$.nothing: 0}', 'a key must be'],
  ["{$.one: 0, '1': 0}", "both the keys 1 and '1'"],
  ['$.at.exists(letter, true)', 'only a list or a map'],
];

export const inFlow = (expression: string) => expression.replaceAll('$', 't.body');
