// The macros that the library lacks. They work as its own `cel.bind` does, through parts that it gives no types.
import { type ASTNode, Optional } from '@marcbachmann/cel-js';
import { metered } from '../meter.ts';
import { compare, type Ordered } from './extensions.ts';

interface Scope {
  forkWithVariable(name: string, type: unknown): Scope;
  reuse(outer: Scope): Scope;
  setIterValue(value: unknown, evaluator: Evaluator): Scope;
}

interface Checker {
  check(node: ASTNode, scope: Scope): unknown;
  getType(name: string): unknown;
}

interface Evaluator {
  run(node: ASTNode, scope: Scope): unknown;
}

interface Call {
  readonly receiver: ASTNode;
  readonly args: readonly [variable: ASTNode, body: ASTNode];
}

/** `body` gives the value of the macro's expression for one value of its variable. */
type Apply = (receiver: unknown, body: (value: unknown) => unknown) => unknown;

export const MACROS: Readonly<Record<string, (call: Call) => object>> = {
  'list.sortBy(ast, ast): list<dyn>': binding('list<dyn>', (list, keyOf) => {
    if (!Array.isArray(list)) throw new Error('sortBy() needs a list');
    const keyed = metered(list).map((item: unknown) => ({ item, key: keyOf(item) as Ordered }));
    return keyed.sort((a, b) => compare(a.key, b.key)).map(({ item }) => item);
  }),
  'optional.optMap(ast, ast): optional<dyn>': binding('optional<dyn>', (given, map) =>
    asOptional(given).hasValue() ? Optional.of(map(asOptional(given).value())) : given,
  ),
  'optional.optFlatMap(ast, ast): optional<dyn>': binding('optional<dyn>', (given, map) =>
    asOptional(given).hasValue() ? asOptional(map(asOptional(given).value())) : given,
  ),
  'list.present_(ast): dyn': present,
};

/** A list or a map that is written out. A member at a marked position gives its optional's value, or is left out. */
function present({ receiver, args: [positions] }: Call): object {
  const marked = new Set((positions.args as ASTNode[]).map(({ args }) => Number(args)));
  return {
    async: false,
    typeCheck(checker: Checker, _macro: object, scope: Scope): unknown {
      checker.check(receiver, scope);
      return checker.getType('dyn');
    },
    evaluate(evaluator: Evaluator, _macro: object, scope: Scope): unknown {
      const opened = (member: ASTNode, position: number): unknown[] => {
        const value = evaluator.run(member, scope);
        if (!marked.has(position)) return [value];
        return asOptional(value).hasValue() ? [asOptional(value).value()] : [];
      };
      if (receiver.op === 'list') return receiver.args.flatMap(opened);
      const entries = (receiver.args as [ASTNode, ASTNode][]).flatMap(([key, member], position) =>
        opened(member, position).map((value) => [evaluator.run(key, scope), value] as const),
      );
      return new Map(entries);
    },
  };
}

function binding(resultType: string, apply: Apply): (call: Call) => object {
  return ({ receiver, args: [variable, body] }) => {
    if (variable.op !== 'id')
      throw new Error('the first argument must name a variable, as in sortBy(card, card.title)');
    let inner: Scope;
    return {
      async: false,
      typeCheck(checker: Checker, _macro: object, scope: Scope): unknown {
        checker.check(receiver, scope);
        inner = scope.forkWithVariable(variable.args, checker.getType('dyn'));
        checker.check(body, inner);
        return checker.getType(resultType);
      },
      evaluate: (evaluator: Evaluator, _macro: object, scope: Scope): unknown =>
        apply(evaluator.run(receiver, scope), (value) =>
          evaluator.run(body, inner.reuse(scope).setIterValue(value, evaluator)),
        ),
    };
  };
}

function asOptional(value: unknown): Optional {
  if (value instanceof Optional) return value;
  throw new Error('an optional is needed here, such as card.?owner');
}
