import { type Payload, scheduleActivity } from '@temporalio/workflow';
import type { OpenForm, Question } from '../interpreter/form.ts';
import { needRoom } from './history-room.ts';
import { ACTIVITIES, fromPayload } from './protocol.ts';

/** A host makes this: a workflow's own random numbers follow from its history. */
export interface Link {
  readonly token: string;
  readonly url: string;
}

export type AskedForm = Question & Link;

export interface FormAnswer {
  readonly token: string;
  readonly values: unknown;
}

/** The forms that a run is waiting for. */
export class Forms {
  readonly #open = new Map<string, { form: AskedForm; take: (values: unknown) => void }>();

  get open(): AskedForm[] {
    return [...this.#open.values()].map(({ form }) => form);
  }

  async ask(question: Question): Promise<OpenForm> {
    needRoom();
    const link = fromPayload<Link>(
      await scheduleActivity<Payload>(ACTIVITIES.link, [], { startToCloseTimeout: '10s' }),
    );
    const answer = new Promise((take) => this.#open.set(link.token, { form: { ...question, ...link }, take }));
    return { url: link.url, answer, close: () => !this.#open.delete(link.token) };
  }

  /** False unless it is the first answer to a form that is still open. */
  answer({ token, values }: FormAnswer): boolean {
    this.#open.get(token)?.take(values);
    return this.#open.delete(token);
  }
}
