// Judges what a caller gets for an answer, by the raw document.
import { isDeepStrictEqual } from 'node:util';
import type { CallError } from 'riser-host';
import type { Answer } from './openapi-examples.ts';
import type { Raw } from './openapi-requests.ts';
import { isRecord, type Key, membersOf, type RawSchemas, requiredIn, type Shape, tagsOf } from './openapi-schemas.ts';

/** A value that does not fit. Inside a union it may be listed anywhere from `from` down, since no branch is to blame. */
interface Misfit {
  readonly path: string;
  readonly from: string;
}

/** What is wrong with the output of a call, a line each. */
export function faultsOf(schemas: RawSchemas, { status, text, shape }: Answer, output: Raw): string[] {
  if (output.status !== status || status >= 400) return [`its status is ${output.status}`];
  if (!shape) {
    const forms = [text, Buffer.from(text).toString('base64')];
    const isSame = typeof output.body === 'string' ? forms.includes(output.body) : isJsonOf(text, output.body);
    return isSame ? [] : ['its text is not passed on'];
  }
  const listed: string[] = (output.mismatches ?? []).map(({ path }: Raw) => path);
  const unlisted = misfitsIn(schemas, shape, output.body, '/body', false).filter(
    ({ from }) => !listed.some((each) => `${each}/`.startsWith(`${from}/`)),
  );
  const fits = listed.length > 0 && misfitsIn(schemas, shape, output.body, '/body', true).length === 0;
  return [
    ...changesIn(schemas, shape, JSON.parse(text), output.body, '/body'),
    ...unlisted.map(({ path }) => `${path} does not fit, and is not listed`),
    ...(fits ? [`${listed[0]} fits, and is listed`] : []),
  ];
}

/** An answer that is an error must fail the call, and reach the caller whole. */
export function faultsOfFailure({ status, text, shape }: Answer, { message, upstream }: CallError): string[] {
  if (status < 300) return [`it fails: ${message}`];
  const isWhole = upstream?.status === status && isDeepStrictEqual(upstream.body, shape ? JSON.parse(text) : text);
  return isWhole ? [] : ['the failure lacks its status or its body'];
}

function isJsonOf(text: string, value: Raw): boolean {
  return text.replace(/\s/g, '') === JSON.stringify(value)?.replace(/\s/g, '');
}

/** A declared field must arrive, and whatever arrives must be what was sent. */
function changesIn(schemas: RawSchemas, shape: Shape, sent: Raw, got: Raw, path: string): string[] {
  if (typeof sent !== 'object' || sent === null) {
    return isLossless(sent, got) ? [] : [`${path} was ${JSON.stringify(sent)}, and is ${String(got)}`];
  }
  if (typeof got !== 'object' || got === null || isRecord(got) !== isRecord(sent)) return [`${path} has another type`];
  const meant = schemas.meantBy(shape, sent);
  const added = membersOf(got).filter(([key]) => !Object.hasOwn(sent, key));
  return [
    ...added.map(([key]) => `${below(path, key)} was added`),
    ...membersOf(sent).flatMap(([key, member]) => {
      // A value of another type than is declared must be passed on whole.
      const inner = meant.length > 0 ? schemas.memberOf(meant, key) : [[]];
      if (Object.hasOwn(got, key)) return changesIn(schemas, inner, member, got[key], below(path, key));
      // A null stands for a missing field, where the field may be missing and may not be null.
      const isAbsent =
        member === null &&
        isRecord(sent) &&
        meant.some((variant) => !requiredIn(variant).includes(key as string)) &&
        schemas.meantBy(inner, null).length === 0;
      return inner.length === 0 || isAbsent ? [] : [`${below(path, key)} is lost`];
    }),
  ];
}

/** Numbers and booleans may become text, or the reverse, as long as the text is the same value. */
function isLossless(sent: Raw, got: Raw): boolean {
  if (sent === got) return true;
  if (sent === null || got === undefined || typeof got === 'object' || typeof sent === typeof got) return false;
  const isNumber = typeof sent === 'string' && /^-?\d[\d.e+-]*$/i.test(sent) && Number(sent) === got;
  return isNumber || String(sent) === String(got);
}

/**
 * Where a value breaks the types, the required fields or the tags of its shape. Other rules do not bind an answer. Only
 * if `isStrict` do the enums of a union's other fields bind it, and must it have a tag that is not `required`.
 */
function misfitsIn(
  schemas: RawSchemas,
  shape: Shape,
  value: Raw,
  path: string,
  isStrict: boolean,
  from?: string,
): Misfit[] {
  if (shape.length === 0) return [];
  const meant = schemas.meantBy(shape, value);
  const here = { path, from: from ?? path };
  const lacksTag = meant.flatMap(tagsOf).some((tag) => typeof value?.[tag] !== 'string');
  const inUnion = from ?? (meant.length > 1 || lacksTag ? path : undefined);
  const byVariant = meant.map((variant) => {
    const binding = isStrict ? Object.keys(value ?? {}) : tagsOf(variant);
    if (isRecord(value) && shape.length > 1 && !schemas.hasListed(variant, value, binding)) return [here];
    const required = [...requiredIn(variant), ...(isStrict ? tagsOf(variant) : [])];
    const missing = (isRecord(value) ? required : []).filter(
      (name) => !Object.hasOwn(value, name) && (isStrict || schemas.memberOf([variant], name).length > 0),
    );
    return [
      ...missing.map((name) => ({ path: below(path, name), from: inUnion ?? below(path, name) })),
      ...membersOf(value).flatMap(([key, member]) =>
        misfitsIn(schemas, schemas.memberOf([variant], key), member, below(path, key), isStrict, inUnion),
      ),
    ];
  });
  if (byVariant.length === 1) return byVariant[0]!;
  return byVariant.some((misfits) => misfits.length === 0) ? [] : [here];
}

function below(path: string, key: Key): string {
  return `${path}/${String(key).replaceAll('~', '~0').replaceAll('/', '~1')}`;
}
