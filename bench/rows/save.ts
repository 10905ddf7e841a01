import { setTimeout as sleep } from 'node:timers/promises';
import { Project } from '../support/project.ts';
import { callUrl, post, type Server, startRiser } from '../support/server.ts';
import { record } from '../workloads/synthetic.ts';
import { samplesOf, TIME } from './metrics.ts';
import { interleave, type Row } from './row.ts';

const POLL_MS = 10;
const LIMIT_MS = 30_000;
/** After a load, `riser dev` writes its generated types. */
const SETTLE_MS = 1000;

/** Writes a version of a plugin whose result has one more field than the last, so that its contract changes too. */
type Save = (project: Project, version: number) => void;

const fieldsOf = (version: number): string[] => Array.from({ length: version + 1 }, (_, index) => `v${index}`);

const handlerOf = (version: number, result: string): string => `
import { randomUUID } from 'node:crypto';
import type { Context } from 'riser-host/plugin';

interface Person {
  name: string;
}

export async function Greet(input: Person, ctx: Context)${result} {
  return { id: randomUUID(), v${version}: input.name };
}`;

const saveTyped: Save = (project, version) => {
  const fields = fieldsOf(version).map((name) => `${name}?: string`);
  project.write('plugins/greeter/index.ts', handlerOf(version, `: Promise<{ id: string; ${fields.join('; ')} }>`));
};

export const saveDeclared: Save = (project, version) => {
  const text = { type: 'string' };
  const properties = Object.fromEntries(['id', ...fieldsOf(version)].map((name) => [name, text]));
  const Greet = { input: record({ name: text }), output: { type: 'object', properties }, relay: true };
  project.writePlugin('greeter', { descriptor: { activities: { Greet } }, code: handlerOf(version, '') });
};

export const saveRow: Row = {
  id: 'save-typed',
  async measure({ rounds, nodeFlags }) {
    using typedProject = new Project();
    using declaredProject = new Project();
    saveTyped(typedProject, 0);
    saveDeclared(declaredProject, 0);
    await using typedHost = await startRiser(typedProject, { command: 'dev', nodeFlags });
    await using declaredHost = await startRiser(declaredProject, { command: 'dev', nodeFlags });
    const subjects = [
      { save: saveTyped, project: typedProject, server: typedHost, version: 0 },
      { save: saveDeclared, project: declaredProject, server: declaredHost, version: 0 },
    ];
    const [typed, declared] = await interleave(subjects, rounds, async (subject) => {
      await sleep(SETTLE_MS);
      const savedAt = performance.now();
      subject.save(subject.project, ++subject.version);
      await answersWith(subject.server, `"v${subject.version}"`);
      return performance.now() - savedAt;
    });
    const work = 'A save of a typed plugin, until a call gets its new result';
    return [
      { work, against: 'YAML schemas', goal: { kind: 'under', must: 1000 }, ...samplesOf(TIME, typed, declared) },
    ];
  },
};

export async function answersWith(server: Server, text: string): Promise<void> {
  const deadline = performance.now() + LIMIT_MS;
  while (!(await post(callUrl(server, 'Greet'), '{"name":"Ada"}')).text.includes(text)) {
    if (performance.now() > deadline)
      throw new Error(`The save was not served. The host said:\n${server.program.lastOutput()}`);
    await sleep(POLL_MS);
  }
}
