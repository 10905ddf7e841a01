// The Retry button of a run that has failed, and the dialog that shows what the retry will do.
import { RotateCw } from 'lucide-react';
import { type ReactNode, useState } from 'react';
import { ROUTES } from '../../resources/routes.ts';
import {
  flowOfRun,
  RETRIED_STATUSES,
  RETRY_ACTIONS,
  type RunListing,
  type RunRetry,
  type RetryStep,
} from '../../resources/runs.ts';
import { endpoint, request, useCommand, useLive } from '../api.ts';
import { Form, Switch } from '../parts/controls.tsx';
import { announce, Dialog } from '../parts/dialogs.tsx';
import { addressOf, navigate } from '../parts/links.tsx';
import { counted } from '../parts/quantities.tsx';
import { Failed, Loaded, Notes, Notice } from '../parts/states.tsx';
import { type Column, Table } from '../parts/table.tsx';

const VERSIONS = ['As it ran', 'As it is now'] as const;

const COLUMNS: Column<RetryStep & { key: string }>[] = [
  {
    head: 'Step',
    cell: ({ step, count }) => (
      <>
        <code>{step}</code> {step.includes('[]') && <span className="quiet">{counted(count, 'item')}</span>}
      </>
    ),
  },
  { head: 'In the retry', kind: 'long', cell: ({ action }) => RETRY_ACTIONS[action] },
];

export function RetryButton(run: RunListing): ReactNode {
  const [isAsking, setAsking] = useState(false);
  if (!RETRIED_STATUSES.includes(run.status)) return null;
  return (
    <>
      <button onClick={() => setAsking(true)}>
        <RotateCw /> Retry
      </button>
      {isAsking && <RetryDialog run={run} onClose={() => setAsking(false)} />}
    </>
  );
}

function RetryDialog({ run, onClose }: { run: RunListing; onClose: () => void }): ReactNode {
  const { id, runId } = run;
  const [version, setVersion] = useState<(typeof VERSIONS)[number]>(VERSIONS[0]);
  const query = { runId, latest: String(version !== VERSIONS[0]) };
  const plan = useLive<RunRetry>(endpoint(ROUTES.runs.planRetry, { id }, query), { isFinal: () => true });
  const command = useCommand(
    () => request<RunRetry>(endpoint(ROUTES.runs.retry, { id }, query)),
    ({ state, retry }) => {
      onClose();
      announce(state === 'started' ? 'Started the retry' : 'It had been retried already');
      navigate(addressOf('runs', id, retry?.runId));
    },
  );
  return (
    <Dialog label="Retry this run?" onClose={onClose}>
      <Form onSubmit={() => command.mutate()}>
        <h2>Retry this run?</h2>
        {flowOfRun(run) && <Switch label="The flow" choices={VERSIONS} value={version} onChange={setVersion} />}
        <Loaded live={plan}>{(planned) => <Plan {...planned} />}</Loaded>
        <Failed error={command.error} />
        <div className="actions">
          <button type="button" onClick={onClose}>
            Go back
          </button>
          {plan.data?.state === 'planned' && (
            <button type="submit" className="primary" aria-busy={command.isPending}>
              Retry the run
            </button>
          )}
        </div>
      </Form>
    </Dialog>
  );
}

function Plan({ id, steps, notes, retry }: RunRetry): ReactNode {
  if (retry) {
    return (
      <Notice tone="busy" title="It has been retried already">
        <a href={addressOf('runs', id, retry.runId)}>Its latest run: {retry.status}</a>
      </Notice>
    );
  }
  const rows = steps.map((each) => ({ ...each, key: `${each.step} ${each.action}` }));
  return (
    <>
      <Table label="Steps of the retry" rows={rows} keyBy="key" columns={COLUMNS} />
      <Notes notes={notes} />
    </>
  );
}
