/*
 * A browser's `EventSource` asks again whenever its stream ends or breaks, and each request would be a new run. It
 * sends the last id that it saw as `Last-Event-ID`, and stops for good when it is answered 204. So:
 *
 * - A stream opens with an id that makes no event, and a request with any id is answered 204.
 * - A flow that reads the header resumes by itself, and is given the requests of a broken stream. Its stream closes
 *   with that id instead, and only a request with that id is answered 204.
 */
import type { IncomingMessage } from 'node:http';
import { codeOf, expressionsIn, valuesIn } from '../../needs.ts';
import type { Plan } from '../../plan.ts';
import { repliesIn } from '../../replies.ts';

const HEADER = 'last-event-id';
const OWN_ID = 'riser';
const OWN_LINES = `id: ${OWN_ID}\n\n`;

/** What is added to the events of one stream. */
export interface Frame {
  readonly opening: string;
  readonly closing: string;
  /** Stands for an empty id, which would make the browser forget the last one. */
  readonly emptyId: string;
}

export const NO_FRAME: Frame = { opening: '', closing: '', emptyId: '' };
const ONE_PIECE: Frame = { opening: OWN_LINES, closing: '', emptyId: OWN_ID };
const RESUMABLE: Frame = { opening: '', closing: OWN_LINES, emptyId: '' };

export class Reconnection {
  readonly #resumes: boolean;

  constructor(plan: Plan) {
    const codes = valuesIn(plan).flatMap(expressionsIn).map(codeOf);
    this.#resumes = codes.some((code) => code.includes(HEADER) || code === `${plan.trigger}.headers`);
  }

  /** Undefined for a plan that sends no server-sent events. */
  static of(plan: Plan): Reconnection | undefined {
    return repliesIn(plan.steps).some(({ stream }) => stream === 'sse') ? new Reconnection(plan) : undefined;
  }

  /** Whether a request comes from a client that has had its run. */
  isRepeat({ method, headers }: IncomingMessage): boolean {
    const id = headers[HEADER];
    return method === 'GET' && (this.#resumes ? id === OWN_ID : Boolean(id));
  }

  /** Other clients do not reconnect, and get the events alone. */
  frameFor({ method, headers }: IncomingMessage): Frame {
    if (method !== 'GET' || !headers.accept?.includes('text/event-stream')) return NO_FRAME;
    return this.#resumes ? RESUMABLE : ONE_PIECE;
  }
}
