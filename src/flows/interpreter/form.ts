import type { Schema } from '../../schema/contract.ts';
import { unwrap } from '../json.ts';
import type { FormAction } from '../plan.ts';
import type { World } from './world.ts';

/** What a form's page shows. */
export interface Question {
  readonly label: string;
  readonly schema: Schema;
  readonly title?: string;
  readonly description?: string;
}

export interface OpenForm {
  readonly url: string;
  readonly answer: Promise<unknown>;
  /** Takes no more answers, and says whether one has come. */
  close(): boolean;
}

export interface Asking {
  readonly label: string;
  /** The title and the description, evaluated. */
  readonly text: unknown;
  readonly stopped: Promise<void>;
  readonly notify: (url: string) => Promise<void>;
  /** Stands for the values if no answer comes. */
  readonly noValues: object;
}

/** Parks a run on a form. An answer that was accepted always counts, even one that ties with the time limit. */
export async function ask(world: World, { schema, timeoutMs }: FormAction, asking: Asking): Promise<unknown> {
  if (!world.ask) throw new Error('only a recorded run can wait for a form; remove "recorded: false" from the trigger');
  const { title, description } = unwrap(asking.text) as Record<string, unknown>;
  const form = await world.ask({ label: asking.label, schema, title: asText(title), description: asText(description) });
  try {
    await asking.notify(form.url);
    await Promise.race([form.answer, asking.stopped, ...(timeoutMs === undefined ? [] : [world.sleep(timeoutMs)])]);
  } catch (error) {
    form.close();
    throw error;
  }
  return form.close() ? { answered: true, values: await form.answer } : { answered: false, values: asking.noValues };
}

function asText(wrapped: unknown): string | undefined {
  const value = unwrap(wrapped);
  return typeof value === 'string' ? value : undefined;
}
