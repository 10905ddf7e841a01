/** A path such as `cards/{id}`, by segments. */
export type Pattern = readonly ({ readonly literal: string } | { readonly capture: string })[];

/** What a route or a socket answers to. No `methods` means any. */
export interface Address {
  readonly methods?: readonly string[];
  readonly path: string;
}

const CAPTURE = /^\{([A-Za-z_]\w*)\}$/;
const LITERAL = /^(?!\.\.?$)[^{}?#%*:\s][^{}?#%*\s]*$/;

/** Every request pays for this, and `split` takes several times as long on a short text. */
export function segmentsOf(path: string): string[] {
  const segments: string[] = [];
  const end = path.length - (path.endsWith('/') ? 1 : 0);
  let from = path.startsWith('/') ? 1 : 0;
  if (from >= end) return segments;
  for (let slash = path.indexOf('/', from); slash >= 0 && slash < end; slash = path.indexOf('/', from)) {
    segments.push(path.slice(from, slash));
    from = slash + 1;
  }
  segments.push(path.slice(from, end));
  return segments;
}

export function patternOf(path: string): Pattern {
  return segmentsOf(path).map((segment) => {
    const capture = CAPTURE.exec(segment)?.[1];
    return capture === undefined ? { literal: segment } : { capture };
  });
}

export function capturesOf(path: string): string[] {
  return patternOf(path).flatMap((segment) => ('capture' in segment ? segment.capture : []));
}

export function isValidPath(path: string): boolean {
  const captures = capturesOf(path);
  const areWellFormed = segmentsOf(path).every((segment) => CAPTURE.test(segment) || LITERAL.test(segment));
  return areWellFormed && new Set(captures).size === captures.length && !captures.includes('__proto__');
}

/**
 * Whether one call could reach both, with neither more specific. A literal wins its position over a capture, and two
 * that can meet are in order only when exactly one of them wins anywhere.
 */
export function overlaps(one: Address, other: Address): boolean {
  const [left, right] = [patternOf(one.path), patternOf(other.path)];
  const shareMethod = !one.methods || !other.methods || one.methods.some((method) => other.methods!.includes(method));
  if (!shareMethod || left.length !== right.length) return false;
  const winners = new Set<Pattern>();
  for (const [position, a] of left.entries()) {
    const b = right[position]!;
    if ('literal' in a && 'literal' in b && a.literal !== b.literal) return false;
    if ('literal' in a !== 'literal' in b) winners.add('literal' in a ? left : right);
  }
  return winners.size !== 1;
}

export function describeAddress({ methods, path }: Address): string {
  return `${methods?.join(',') ?? 'ANY'} ${path}`;
}

/** What to do about a path that is not valid. Most come from the habits of another router. */
export function pathRemedy(path: string): string {
  const mended = path.replace(/(?<=^|\/):(\w+)/g, '{$1}');
  if (isValidPath(mended)) return `A capture stands in braces: write "${mended}".`;
  if (path.includes('://')) return 'Write only what follows /connect/<tenant>/ in the address.';
  if (path.includes('?')) return 'Remove the ? and what follows it. Steps read the query as <trigger>.query.';
  if (path.includes('*')) return 'There are no wildcards: capture each segment, as in files/{folder}/{name}.';
  const repeated = capturesOf(mended).find((name, index, names) => names.indexOf(name) < index);
  if (repeated !== undefined) return `Rename one of the captures {${repeated}}.`;
  const odd = segmentsOf(mended).find((segment) => segment === '' || !isValidPath(segment));
  if (!odd) return 'Remove the doubled slash.';
  if (/[{}]/.test(odd))
    return `Replace ${odd} by a capture that is the whole segment and an identifier, as in {cardId}.`;
  return `Replace "${odd}": a literal holds no space, # or %, starts with no colon, and is not . or .. alone.`;
}
