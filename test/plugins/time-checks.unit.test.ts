import { runInNewContext } from 'node:vm';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { CHECK, withTimeChecks } from '../../src/plugins/build/time-checks.ts';

test.each([
  'for (;;);',
  'while (true) { continue; }',
  'outer: do continue outer; while (true);',
  'for (const _ of { [Symbol.iterator]: () => ({ next: Object }) });',
  'const f = (n) => (n ? f(n - 1) + f(n - 1) : 0); f(100);',
  'class A { get b() { return this.c(100); } c(n) { return n && this.c(n - 1) + this.c(n - 1); } } new A().b;',
])('the check ends %s', (code) => {
  let checks = 0;
  const check = () => {
    if (++checks > 1000) throw new Error('too long');
  };
  expect(() => runInNewContext(withTimeChecks(code), { [CHECK]: check }, { timeout: 10_000 })).toThrow('too long');
});

test('the checks change neither what code does nor its lines', () => {
  const { statement } = fc.letrec<{ statement: string }>((tie) => ({
    statement: fc.oneof(
      { maxDepth: 4 },
      fc.nat(9).map((digit) => `seen.push(${digit});`),
      fc
        .tuple(
          fc.constantFrom(
            'for (let i = 0; i < 2; i++) %',
            'for (const key in { a: 1 })\n%',
            'do % while (false);',
            'if (seen.length & 1) for (const x of [1]) { % } else seen.push("else");',
            '(() => { % })();',
            'seen.push((() => () => ({ a: (() => { % })() }))()());',
            '(function () { "use strict"\n seen.push(this === undefined); % })();',
          ),
          tie('statement'),
        )
        .map(([outer, inner]) => outer.replace('%', inner)),
    ),
  }));
  const seenBy = (code: string) => runInNewContext(`const seen = []; ${code}; JSON.stringify(seen)`, { [CHECK]() {} });
  const isUnchanged = fc.property(statement, (code) => {
    const checked = withTimeChecks(code);
    expect([seenBy(checked), checked.split('\n').length]).toEqual([seenBy(code), code.split('\n').length]);
  });
  fc.assert(isUnchanged, { seed: 1, numRuns: 200 });
});
