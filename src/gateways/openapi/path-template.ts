import { getOwn, type JsonObject } from '../../schema/json.ts';
import { finalError } from '../relay/failures.ts';
import { percentEncode } from '../relay/wire-text.ts';
import type { Parameter, Plan } from './plan.ts';
import { encodeStrictly, expand } from './styles.ts';

/** Some servers decode a slash, or drop what follows a semicolon, before they resolve dots. */
const LEAVES_ITS_PLACE = /^$|(?:^|%2F|%5C)\.\.?(?:$|%2F|%5C|%3B|;)/;

interface Segment {
  readonly written: string;
  /** Encoded text, and the parameters between it. */
  readonly pieces: readonly (string | Parameter)[];
}

/** The address of one operation. A caller's value is encoded, and stays inside its own segment of the path. */
export class PathTemplate {
  readonly origin: string;
  /** The `name=value` pairs that the document writes after the path. */
  readonly fixedQuery: readonly string[];
  readonly #prefix: string;
  readonly #segments: readonly Segment[];

  constructor({ path, parameters }: Plan, base: URL) {
    const [template = '', query] = path.replace(/#.*/, '').split('?');
    const pieceOf = (text: string): string | Parameter =>
      parameters.find(({ place, name }) => place === 'path' && `{${name}}` === text) ?? percentEncode(text, /[^!-~]+/g);
    this.origin = base.origin;
    this.fixedQuery = query ? query.split('&') : [];
    this.#prefix = base.pathname.replace(/\/$/, '');
    this.#segments = template
      .split('/')
      .slice(1)
      .map((written) => ({ written, pieces: written.split(/(\{[^}]+\})/).map(pieceOf) }));
  }

  fill(values: JsonObject): string {
    let path = this.#prefix;
    for (const { written, pieces } of this.#segments) {
      let text = '';
      for (const piece of pieces) {
        text += typeof piece === 'string' ? piece : expand(piece, getOwn(values, piece.name) ?? '', encodeStrictly);
      }
      if (pieces.length > 1 && LEAVES_ITS_PLACE.test(text)) {
        throw finalError(`/path: ${written} cannot be empty, "." or "..", since the call would go to another path`);
      }
      path += `/${text}`;
    }
    return path;
  }
}
