import type { Outcome } from '../../common/failure.ts';
import type { FileRequest } from './protocol.ts';

/** The requests for files that a thread or a process has sent, and that a `FileLink` has yet to answer. */
export class FileRequests {
  readonly #send: (request: FileRequest) => void;
  readonly #waiting = new Map<string, (outcome: Outcome) => void>();

  constructor(send: (request: FileRequest) => void) {
    this.#send = send;
  }

  readonly ask = (request: FileRequest): Promise<Outcome> => {
    this.#send(request);
    if (request.kind === 'close') return Promise.resolve(new Uint8Array());
    return new Promise((resolve) => this.#waiting.set(request.transfer, resolve));
  };

  answer(transfer: string, outcome: Outcome): void {
    this.#waiting.get(transfer)?.(outcome);
    this.#waiting.delete(transfer);
  }
}
