import fc from 'fast-check';
import { expect, test } from 'vitest';
import {
  type Facts,
  nextStep,
  pauseOf,
  recordAfter,
  statusOf,
} from '../../../src/flows/activation/schedule-records.ts';

const COMMANDS = ['activate', 'activate by name', 'resync', 'edit and resync', 'deactivate'] as const;
const EVENTS = [...COMMANDS, 'step', 'pause', 'resume', 'delete'] as const;

/** One trigger's schedule, with what its operator has asked for. A host may die after any step. */
class Model {
  facts: Facts = { timing: undefined, record: undefined, found: undefined, now: 0 };
  /** The interval of the file, and that of Temporal's schedule. */
  everyMs = 1000;
  written: number | undefined;
  isPaused = false;
  isDeleted = false;

  apply(event: (typeof EVENTS)[number]) {
    const { timing, record, found } = this.facts;
    if (event === 'step') return void this.step();
    if (event === 'pause' || event === 'resume') {
      if (!found) return;
      this.isPaused = event === 'pause';
      return this.set({ found: { ...found, paused: this.isPaused, note: event } });
    }
    if (event === 'delete') {
      // While Riser owes a schedule or is removing it, a deletion cannot be told from its own work.
      if (!found || !timing || record?.status === 'absent') return;
      [this.isDeleted, this.isPaused] = [true, false];
      return this.set({ found: undefined });
    }
    if (event.includes('resync') && !timing) return;
    if (event === 'edit and resync') this.everyMs += 1000;
    const renews = event === 'activate by name';
    if (renews) this.isDeleted = false;
    const next = event === 'deactivate' ? undefined : { everyMs: this.everyMs };
    this.set({ record: recordAfter(this.facts, next, renews), timing: next });
  }

  step(): boolean {
    const step = nextStep(this.facts);
    const note = pauseOf(this.facts);
    if (step.do === 'record') this.set({ record: step.record });
    if (step.do === 'remove') this.set({ found: undefined });
    if (step.do === 'create' || step.do === 'retime') this.written = this.facts.timing!.everyMs;
    if (step.do === 'create')
      this.set({ found: { paused: note !== undefined, note, next: ['soon'], isCurrent: true } });
    // After a creation the host dies, before it has cleared the record.
    if (step.do === 'update' || step.do === 'retime') this.set({ record: undefined });
    return step.do !== 'nothing';
  }

  set(facts: Partial<Facts>) {
    this.facts = { ...this.facts, ...facts };
  }
}

test("wherever hosts die, a schedule ends up as the last command and the operator's decisions say", () => {
  const property = fc.property(fc.array(fc.constantFrom(...EVENTS), { maxLength: 30, size: 'max' }), (events) => {
    const model = new Model();
    for (const event of events) model.apply(event);
    for (let steps = 0; model.step(); steps++) expect(steps).toBeLessThan(3);
    const { timing, found } = model.facts;
    const expected = timing && !model.isDeleted ? [model.isPaused, timing.everyMs] : undefined;
    expect(found && [found.paused, model.written]).toEqual(expected);
    const decision = model.isDeleted ? 'deleted' : model.isPaused ? 'paused' : undefined;
    expect(statusOf(model.facts, 'flow', 'schedule').decision?.schedule).toBe(decision);
  });
  fc.assert(property, { seed: 1, numRuns: 3000 });
});

test('a cron that has run out has ended, also once Temporal has deleted its schedule', () => {
  const facts = { timing: { cron: ['0 0 9 1 1 * 2020'] }, record: undefined, now: 0 };
  const step = nextStep({ ...facts, found: { paused: false, next: [], isCurrent: true } });
  const later = { ...facts, record: step.do === 'record' ? step.record : undefined, found: undefined };
  expect([nextStep(later).do, statusOf(later, 'flow', 'schedule')]).toEqual(['nothing', { state: 'ended' }]);
});
