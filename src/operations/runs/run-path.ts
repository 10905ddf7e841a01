import { refuse } from '../../common/failure.ts';
import { stepNode } from '../../flows/activation/listings.ts';
import { fromPayload, MESSAGES, type RunArgument, WORKFLOWS } from '../../flows/runs/recorded/protocol.ts';
import { openForms } from '../../flows/triggers/form/form.ts';
import type { RunPath } from '../../resources/flows.ts';
import { queryIfChanged } from '../../temporal/queries.ts';
import { read } from '../../temporal/requests.ts';
import { type ReaderParts, type RunName, RunReader } from './reader.ts';

/** How far a run has come through its steps, or how it ended. */
export async function runPath(parts: ReaderParts, name: RunName): Promise<RunPath> {
  const reader = new RunReader(parts);
  const { id } = name;
  const run = await reader.describe(name);
  if (run.type !== WORKFLOWS.run) refuse('unknown-run', `${JSON.stringify(id)} is not the run of a flow`);
  const server = parts.temporal.server();
  const [{ input }, answer, open] = await Promise.all([
    reader.beginning(run),
    read(server, () => queryIfChanged(server, run, MESSAGES.records)),
    run.closeTime ? [] : openForms(parts.temporal, id),
  ]);
  if (input instanceof Error) throw input;
  const { plan, failed } = input as RunArgument;
  const { flow, version, trigger, steps } = plan;
  const forms = open.map(({ label, url }) => ({ label, url }));
  const waits = (await reader.waitsOf(run, input)) ?? [];
  const secrets = await reader.secretsOf(run, input);
  const records = fromPayload<RunPath['trail']>(answer).map((step) => ({ ...step, error: secrets?.hide(step.error) }));
  return {
    id,
    flow,
    version,
    trigger,
    recorded: !failed,
    steps: steps.map(stepNode),
    trail: records,
    forms,
    waits: secrets?.hideInWaits(waits) ?? waits,
  };
}
