import type { IncomingMessage, ServerResponse } from 'node:http';
import { remember } from '../../common/memo.ts';

/** A request, with its address parsed. */
export interface RoutedRequest {
  readonly request: IncomingMessage;
  readonly response: ServerResponse;
  /** Below the tenant, decoded. */
  readonly segments: readonly string[];
  /** What follows the `?`. */
  readonly search: string;
}

export interface Endpoint extends Address {
  handle(routed: RoutedRequest): void;
  /** Answers a CORS preflight. Without it, a preflight is an ordinary request. */
  readonly preflight?: (routed: RoutedRequest) => void;
}

/** A path such as `cards/{id}`, by segments. */
type Pattern = readonly ({ readonly literal: string } | { readonly capture: string })[];

/** What a route or a socket answers to. No `methods` means any. */
export interface Address {
  readonly methods?: readonly string[];
  readonly path: string;
}

const CAPTURE = /^\{([A-Za-z_]\w*)\}$/;
const LITERAL = /^(?!\.\.?$)[^{}?#%*:\s][^{}?#%*\s]*$/;

class Branch {
  readonly literals = new Map<string, Branch>();
  readonly endpoints = new Set<Endpoint>();
  capture: Branch | undefined;
}

/**
 * Finds the most specific endpoint for a call. No two of them overlap, so of any two that a call reaches, one has a
 * literal wherever the other has: trying literals before captures meets that one first.
 */
export class Router {
  readonly #root = new Branch();

  /** Gives the function that removes it again. */
  add(endpoint: Endpoint): () => void {
    let branch = this.#root;
    for (const segment of patternOf(endpoint.path)) {
      branch =
        'capture' in segment
          ? (branch.capture ??= new Branch())
          : remember(branch.literals, segment.literal, () => new Branch());
    }
    branch.endpoints.add(endpoint);
    return () => branch.endpoints.delete(endpoint);
  }

  find(method: string, segments: readonly string[]): Endpoint | undefined {
    return search(this.#root, segments, 0, ({ methods }) => !methods || methods.includes(method));
  }

  /** The methods that the path takes. */
  allowed(segments: readonly string[]): string[] {
    const allowed = new Set<string>();
    search(this.#root, segments, 0, ({ methods = [] }) => {
      for (const method of methods) allowed.add(method);
      return false;
    });
    return [...allowed].sort();
  }
}

function search(
  branch: Branch | undefined,
  segments: readonly string[],
  depth: number,
  accepts: (endpoint: Endpoint) => boolean,
): Endpoint | undefined {
  const segment = segments[depth];
  if (!branch || segment === '') return undefined;
  if (segment !== undefined) {
    const literal = search(branch.literals.get(segment), segments, depth + 1, accepts);
    return literal ?? search(branch.capture, segments, depth + 1, accepts);
  }
  for (const endpoint of branch.endpoints) if (accepts(endpoint)) return endpoint;
  return undefined;
}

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
