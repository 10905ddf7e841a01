import { expect, test } from 'vitest';
import { compile, interpret, programOf, routed } from '../support/compile.ts';

const buttons = { approve: 'Approve', reject: 'Reject' };
const scan = { type: 'object', properties: { scan: { type: 'string', format: 'binary' } } };
const deciding = (when: string, form = {}) =>
  routed({ ask: { after: ['t'], form: { buttons, timeout: '1h', ...form } }, go: { activity: 'Echo', when } });
const problemsOf = (flow: object) => compile(flow).problems.map(({ message, remedy }) => `${message}. ${remedy}`);

test.for([
  "ask.values.button == 'aprove'",
  "'aprove' != ask.values.button",
  "ask.values.button in ['reject', 'aprove']",
])('a button that the form lacks is refused: %s', (when) => {
  expect(problemsOf(deciding(when))).toEqual([expect.stringMatching(/no button named "aprove".*mean "?approve/)]);
  const triggers = { ask: { form: { buttons } } };
  expect(problemsOf({ triggers, steps: { go: { activity: 'Echo', when } } })).toHaveLength(1);
});

test.for([
  "(ask.answered ? ask.values.button : 'late') == 'late'",
  "ask.values.?button.orValue('late') == 'late'",
  "ask.values.button + 'd' == 'approved'",
  "ask.values.button.upperAscii() == 'APPROVE'",
])('what is made from a button may be any text: %s', (when) => {
  expect(problemsOf(deciding(when))).toEqual([]);
});

test.for([
  [{ buttons: undefined }, 'asks for nothing'],
  [{ buttons: {} }, 'needs one or more'],
  [{ buttons: { a: 'Go', b: 'Go' } }, 'a label of its own'],
  [{ buttons: 'Approve' }, 'a name and its label'],
  [{ schema: { type: 'object', properties: { button: { type: 'string' } } } }, 'has a field button'],
  [{ details: ['1'] }, 'details of the form must be an object'],
  [{ afterwards: 'missing' }, 'nothing is named missing'],
] as const)('a form is refused with %j', ([form, said]) => {
  expect(problemsOf(deciding('true', form))).toEqual([expect.stringContaining(said)]);
});

test('no button counts as pressed after a time-out', async () => {
  const calls = async (when: string, answers = {}) => (await interpret(deciding(when), {}, { answers })).calls;
  expect(await calls("ask.values.button != 'reject'")).toEqual([]);
  expect(await calls("ask.values.button != 'reject'", { ask: { button: 'approve' } })).toEqual(['go']);
  expect(await calls("ask.values.button == 'reject' || !ask.answered")).toEqual(['go']);
});

test('a file is typed as an upload, and only a form that an older host would misread has format 4', () => {
  const formatOf = (form: object, when = 'true') =>
    programOf(deciding(when, { buttons: undefined, ...form })).triggers[0]!.plan.format;
  const schema = { type: 'object', properties: { ok: { type: 'boolean' } } };
  expect(formatOf({ schema })).toBeLessThan(4);
  expect(formatOf({ schema: scan }, 'ask.values.scan.size > 0')).toBe(4);
  expect(
    [{ buttons }, { details: { a: 1 } }, { afterwards: "'x'" }].map((more) => formatOf({ schema, ...more })),
  ).toEqual([4, 4, 4]);
});
