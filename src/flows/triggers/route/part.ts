import { HelperDeadline, helperFor, poolForBytes } from '../../../common/helper-threads.ts';
import { patternCostOf } from '../../../schema/strings.ts';
import { Raw } from '../../json.ts';
import { heldAs, LARGE_BYTES } from '../../runs/large-values.ts';
import { unfit } from './declared-files.ts';
import { PartReader, type PartSpec, type Sent } from './fields.ts';
import type * as Thread from './part-thread.ts';

/** The most that the main thread decodes, by the slowest pattern of the schema. */
const QUICK_BYTES = { native: LARGE_BYTES, linear: 16 * 1024, unbounded: -1 };

const inThread = helperFor<typeof Thread>(new URL('./part-thread.js', import.meta.url));
let lastId = 0;

/** A body, a query or a message of one trigger. What is quick to decode is decoded at once, and the rest in a thread. */
export class Part {
  readonly node: PartReader['node'];
  readonly #id = ++lastId;
  readonly #spec: PartSpec;
  readonly #reader: PartReader;
  readonly #patterns: keyof typeof QUICK_BYTES;

  constructor(spec: PartSpec) {
    this.#spec = spec;
    this.#reader = new PartReader(spec);
    this.#patterns = patternCostOf(spec.schema);
    this.node = this.#reader.node;
  }

  /** Gives the value, or a promise of it. Either fails with a `CallError` for what does not fit. */
  read(sent: Sent): unknown {
    const size = 'bytes' in sent ? sent.bytes.length : sizeOfFields(sent);
    return size <= QUICK_BYTES[this.#patterns] ? this.#reader.read(sent) : this.#readInThread(sent, size);
  }

  async #readInThread(sent: Sent, size: number): Promise<unknown> {
    const pool = this.#patterns === 'unbounded' && size <= LARGE_BYTES ? 'patterns' : poolForBytes(size);
    try {
      const json = await inThread(pool, 'read', this.#id, this.#spec, sent);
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
