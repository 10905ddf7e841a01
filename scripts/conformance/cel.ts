/*
 * The cases of the CEL specification, through the compiler's check and the evaluator of flows. Only the last step of a
 * flow's expression is left out, which makes JSON of the value and so would hide its type.
 */
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { type SimpleTest, SimpleTestFileSchema } from '@bufbuild/cel-spec/cel/expr/conformance/test/simple_pb.js';
import type { Value } from '@bufbuild/cel-spec/cel/expr/value_pb.js';
import { getTestRegistry } from '@bufbuild/cel-spec/testdata/registry.js';
import { fromText } from '@bufbuild/protobuf/txtpb';
import { compileCel } from '../../src/flows/cel/evaluate.ts';
import { asText } from '../../src/flows/cel/extensions.ts';
import { withMeter } from '../../src/flows/cel/meter.ts';
import {
  type CelMap,
  CelType,
  type CelValue,
  keyFor,
  keysInOrder,
  kindOf,
  Uint,
  WrittenMap,
} from '../../src/flows/cel/values.ts';
import { Names } from '../../src/flows/compiler/names.ts';
import { DYN } from '../../src/flows/compiler/shapes.ts';
import { checkExpression } from '../../src/flows/compiler/values.ts';
import { FaultError } from '../../src/flows/problems.ts';
import { type Figure, share } from './check.ts';

interface Verdict {
  /** `unchecked` is a pass of a case that the spec runs without a type check, and that the compiler would refuse. */
  readonly kind: 'passed' | 'unchecked' | 'refused' | 'wrong';
  readonly reason?: string;
}

const NOT_CORE = /_ext$|^optionals$|^macros2$/;
const MAKES_MESSAGE = /TestAllTypes|google\.protobuf\.\w+\s*\{/;

export function checkCel(dataFolder: string): Figure[] {
  const folder = join(dataFolder, 'cel-spec');
  const files = readdirSync(folder).filter((name) => name.endsWith('.textproto'));
  const all = files.flatMap((name) => {
    const text = readFileSync(join(folder, name), 'utf8');
    const { section } = fromText(SimpleTestFileSchema, text, { registry: getTestRegistry() });
    return section.flatMap(({ test }) => test).map((test) => ({ file: name.replace('.textproto', ''), test }));
  });
  const cases = all.filter(({ test }) => !needsMessage(test)).map((each) => ({ ...each, ...verdictOn(each.test) }));
  const core = cases.filter(({ file }) => !NOT_CORE.test(file));
  const having = (some: typeof cases, ...kinds: Verdict['kind'][]) => some.filter(({ kind }) => kinds.includes(kind));
  const lineOf = ({ file, test, reason }: (typeof cases)[number]): string => `${file}/${test.name}: ${reason}`;

  const wrong = having(cases, 'wrong');
  const passed = having(core, 'passed', 'unchecked').length;
  const others = cases.filter((each) => !core.includes(each));
  const refused = having(others, 'refused');
  const countIn = (file: string): number => refused.filter((each) => each.file === file).length;
  return [
    {
      name: 'CEL: wrong values, missed errors and failures that the compiler does not foresee',
      value: `${wrong.length} in ${cases.length} cases (${all.length - cases.length} more need a protobuf message)`,
      met: wrong.length === 0,
      details: wrong.map(lineOf),
    },
    {
      name: 'CEL: core cases that pass',
      value: share(passed, core.length),
      met: core.length > 0 && passed >= 0.99 * core.length,
      details: [
        `${having(core, 'unchecked').length} of them pass without the type check, as they ask; a flow is refused`,
        ...having(core, 'refused').map(lineOf),
      ],
    },
    {
      name: 'CEL: cases of the extensions that pass',
      value: share(having(others, 'passed', 'unchecked').length, others.length),
      met: true,
      details: [...new Set(refused.map(({ file }) => file))].map((file) => `${countIn(file)} refused in ${file}`),
    },
  ];
}

function needsMessage({ expr, typeEnv, bindings, resultMatcher }: SimpleTest): boolean {
  const declared = JSON.stringify([typeEnv, bindings, resultMatcher], (_key, value: unknown) =>
    typeof value === 'bigint' ? null : value,
  );
  return MAKES_MESSAGE.test(expr) || /"case":"(?:objectValue|messageType)"/.test(declared);
}

function verdictOn(test: SimpleTest): Verdict {
  const { expr, container, disableCheck, resultMatcher } = test;
  const variables = variablesOf(test);
  const names = new Names();
  for (const name of variables.keys()) names.add(name as string, { shape: () => DYN });
  try {
    const { code, reads } = checkExpression(expr, names);
    const isInContainer = (name: string): boolean =>
      Object.keys(test.bindings).some((bound) => `${bound}.`.startsWith(`${container}.${name}.`));
    if (reads.some(isInContainer)) return { kind: 'refused', reason: 'a flow cannot declare a container' };
    return verdictOnRun(code, variables, test);
  } catch (error) {
    if (!(error instanceof FaultError)) throw error;
    if (resultMatcher.case === 'evalError') return { kind: 'passed' };
    const passesUnchecked = disableCheck && verdictOnRun(expr, variables, test).kind === 'passed';
    return passesUnchecked ? { kind: 'unchecked' } : { kind: 'refused', reason: error.message };
  }
}

function verdictOnRun(code: string, variables: CelMap, { resultMatcher }: SimpleTest): Verdict {
  let value: CelValue;
  try {
    value = withMeter(() => compileCel(code)((name) => variables.get(name)));
  } catch (error) {
    // A TypeError or the like is a fault of the evaluator, and no error of CEL.
    const isExpected = resultMatcher.case === 'evalError' && (error as Error).name === 'Error';
    return isExpected ? { kind: 'passed' } : { kind: 'wrong', reason: `${code} fails: ${(error as Error).message}` };
  }
  const isRight =
    resultMatcher.case !== 'evalError' && isDeepStrictEqual(typed(value), typed(expectedBy(resultMatcher)));
  return isRight ? { kind: 'passed' } : { kind: 'wrong', reason: `${code} gives ${kindOf(value)} ${asText(value)}` };
}

/** A case that names no result expects true. */
function expectedBy(matcher: SimpleTest['resultMatcher']): CelValue {
  if (matcher.case === undefined) return true;
  if (matcher.case === 'value') return valueOf(matcher.value);
  throw new Error(`a case has a result of the kind ${matcher.case}`);
}

/** A flow has no name with a dot in it, so `a.b` is bound as the field `b` of `a`. The longest name wins, as in CEL. */
function variablesOf({ bindings }: SimpleTest): CelMap {
  const variables: CelMap = new Map();
  for (const name of Object.keys(bindings).sort()) {
    const path = name.split('.');
    const own = path.pop()!;
    let holder = variables;
    for (const key of path) holder = holder.set(key, holder.get(key) ?? new Map()).get(key) as CelMap;
    holder.set(own, valueOf(bindings[name]!.kind.value as Value));
  }
  return variables;
}

function valueOf({ kind }: Value): CelValue {
  switch (kind.case) {
    case 'nullValue':
      return null;
    case 'uint64Value':
      return new Uint(kind.value);
    case 'typeValue':
      return new CelType(kind.value);
    case 'listValue':
      return kind.value.values.map(valueOf);
    case 'mapValue': {
      const map = new WrittenMap();
      for (const { key, value } of kind.value.entries) map.add(valueOf(key!), valueOf(value!), false);
      return map;
    }
    default:
      return kind.value as CelValue;
  }
}

/** A form in which values are equal only if their types are too, that of a map's key included. */
function typed(value: CelValue): unknown {
  if (Array.isArray(value)) return value.map(typed);
  if (!(value instanceof Map)) return value;
  return { entries: keysInOrder(value).map((key) => [key, typed(value.get(keyFor(key)!)!)]) };
}
