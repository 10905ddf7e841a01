import { HelperDeadline, helperFor, poolForBytes } from '../../../common/helper-threads.ts';
import { patternCostOf } from '../../../schema/strings.ts';
import { Raw } from '../../json.ts';
import { unfit } from '../../public/file-references.ts';
import { heldAs, LARGE_BYTES } from '../../runs/large-values.ts';
import { InputReader, type InputSpec, type readAsJson, type Sent } from './fields.ts';

/** The most that the main thread decodes, by the slowest pattern of the schema. */
const MAX_INLINE_BYTES = { native: LARGE_BYTES, linear: 16 * 1024, unbounded: -1 };

const inThread = helperFor<{ readAsJson: typeof readAsJson }>(new URL('./fields.js', import.meta.url));
let lastId = 0;

/** Decodes one trigger's bodies, queries or messages: at once if that is quick, and else in a helper thread. */
export class Part {
  readonly node: InputReader['node'];
  readonly #id = ++lastId;
  readonly #spec: InputSpec;
  readonly #reader: InputReader;
  readonly #patterns: keyof typeof MAX_INLINE_BYTES;

  constructor(spec: InputSpec) {
    this.#spec = spec;
    this.#reader = new InputReader(spec);
    this.#patterns = patternCostOf(spec.schema);
    this.node = this.#reader.node;
  }

  /** Gives the value, or a promise of it. Either fails with a `CallError` for what does not fit. */
  read(sent: Sent): unknown {
    const size = 'bytes' in sent ? sent.bytes.length : sizeOfFields(sent);
    return size <= MAX_INLINE_BYTES[this.#patterns] ? this.#reader.read(sent) : this.#readInThread(sent, size);
  }

  async #readInThread(sent: Sent, size: number): Promise<unknown> {
    const pool = this.#patterns === 'unbounded' && size <= LARGE_BYTES ? 'patterns' : poolForBytes(size);
    try {
      const json = await inThread(pool, 'readAsJson', this.#id, this.#spec, sent);
      return json ? heldAs(json) : new Raw((sent as Extract<Sent, { bytes: unknown }>).bytes);
    } catch (error) {
      if (!(error instanceof HelperDeadline)) throw error;
      throw unfit(this.#spec.part, [{ path: '', message: `cannot be checked against its schema: ${error.message}` }]);
    }
  }
}

function sizeOfFields(sent: Exclude<Sent, { bytes: unknown }>): number {
  if (sent.as === 'query') return sent.search.length;
  if (sent.as === 'file') return 0;
  return sent.fields.reduce(
    (total, [name, value]) => total + name.length + (typeof value === 'string' ? value.length : 0),
    0,
  );
}
