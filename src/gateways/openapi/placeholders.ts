// Reads the placeholders of a path, with the ways in which documents say that a value spans several segments.
import type { Document, Operation, ParameterObject } from './document.ts';
import type { Parameter } from './plan.ts';

/** `{+name}` of RFC 6570, `{name=projects/*}` of gRPC's HTTP rules, `{proxy+}` of API Gateway, and `{*path}` of routers. */
const DECORATED = /^(\+|\*{1,2})?([^=+*]+)(?:(\+|\*)|=(.+))?$/;

/** What cannot match a slash although it names one: a negated class, and a negative look-ahead. */
const NEGATED = /\\.|\[\^(?:\\.|[^\]\\])*\]|\(\?!(?:\\.|[^)\\])*\)/g;

/** An ARN, a URL and base64 have slashes of their own, and are sent as one segment. */
const IS_ONE_VALUE = /^[(^?:]*arn:|\/\/|\+\/=?\]/;

export interface Placeholder extends Pick<Parameter, 'slashes' | 'hasVerbs'> {
  /** What stands in the braces. */
  readonly written: string;
  readonly parameter: ParameterObject;
}

/** A placeholder that the document forgot to declare takes text. */
export function placeholdersOf({ path, parameters }: Operation, document: Document): Placeholder[] {
  const declaredAs = (name: string): ParameterObject | undefined =>
    parameters.find((parameter) => parameter.in === 'path' && parameter.name === name);
  const texts = new Set(Array.from(path.matchAll(/\{([^}]+)\}/g), ([, text]) => text as string));

  return [...texts].map((written) => {
    const [, prefix, bare = written, suffix, shape] = DECORATED.exec(written) ?? [];
    const declared = declaredAs(written) ?? declaredAs(bare) ?? { name: bare, in: 'path', schema: { type: 'string' } };
    const isRooted = declared['x-ms-skip-url-encoding'] === true;
    const allowReserved = prefix === '+' || declared.allowReserved === true || isRooted;
    const patterns = document.partsOf(declared.schema).map(({ pattern }) => pattern);
    const isMarked = allowReserved || (prefix ?? suffix) !== undefined || declared['x-multi-segment'] === true;
    const hasSlashes = isMarked || /\/|\*\*/.test(shape ?? '') || patterns.some(namesSlash);
    // No contract from before has a pattern under the bare name, so one can be added there.
    const schema =
      shape === undefined || declared.name === written
        ? declared.schema
        : { allOf: [declared.schema ?? true], pattern: patternOf(shape) };
    const parameter = { ...declared, schema, allowReserved, required: true };
    if (!hasSlashes) return { written, parameter };
    const hasVerbs = allowReserved && path.endsWith(`{${written}}`) && document.hasVerbs;
    return { written, parameter, slashes: isRooted ? 'rooted' : 'inner', hasVerbs: hasVerbs || undefined };
  });
}

function namesSlash(pattern: unknown): boolean {
  if (typeof pattern !== 'string') return false;
  const source = pattern.replace(/^\/(.*)\/[a-z]*$/s, '$1');
  const positive = source.replace(NEGATED, (match) => (match.startsWith('\\') ? match.slice(1) : '.'));
  return positive.includes('/') && !IS_ONE_VALUE.test(positive);
}

/** In a rule of gRPC, `*` is one segment and `**` the rest. */
function patternOf(shape: string): string {
  const segments = shape.split('/').map((segment) => {
    return segment === '*' ? '[^/]+' : segment === '**' ? '.+' : segment.replace(/[$()*+.?[\\\]^{|}]/g, '\\$&');
  });
  return `^${segments.join('/').replace(/\/\.\+$/, '(?:/.+)?')}$`;
}
