import type { IncomingMessage, ServerResponse } from 'node:http';
import { type Address, patternOf } from './pattern.ts';

/** A request, and where it has led. */
export interface Arrival {
  readonly request: IncomingMessage;
  readonly response: ServerResponse;
  /** Below the tenant, decoded. */
  readonly segments: readonly string[];
  /** What follows the `?`. */
  readonly search: string;
}

export interface Endpoint extends Address {
  handle(arrival: Arrival): void;
  /** Answers a browser's question whether it may call. Without it, the question is an ordinary request. */
  readonly preflight?: (arrival: Arrival) => void;
}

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
      if ('capture' in segment) branch = branch.capture ??= new Branch();
      else
        branch =
          branch.literals.get(segment.literal) ??
          branch.literals.set(segment.literal, new Branch()).get(segment.literal)!;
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
