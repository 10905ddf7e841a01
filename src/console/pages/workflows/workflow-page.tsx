import { Play } from 'lucide-react';
import { type ReactNode, useState } from 'react';
import type { StartedRun, WorkflowDetail } from '../../../resources/runs.ts';
import { path, withQuery } from '../../api/address.ts';
import { useCommand, useLive } from '../../api/live.ts';
import { usePostOnce } from '../../api/post-once.ts';
import { Form, TextField } from '../../parts/controls.tsx';
import { Card, Facts, Page, Tabs } from '../../parts/layout.tsx';
import { addressOf, Link, Links } from '../../parts/links.tsx';
import { navigate } from '../../parts/location.ts';
import { count } from '../../parts/quantities.ts';
import { Failed, LoadedPage } from '../../parts/states.tsx';
import { announce } from '../../parts/toasts.tsx';
import { blankPayload, PayloadEditor } from '../../payloads/payload-editor.tsx';
import { ContractView } from '../../payloads/schema-tree.tsx';
import { Revisions } from '../activities/revisions.tsx';
import { RunList } from '../runs/run-list.tsx';

export function WorkflowPage({ name }: { name: string }): ReactNode {
  return (
    <LoadedPage live={useLive<WorkflowDetail>(path`/v1/workflows/${name}`)} title={name} within="workflows">
      {(workflow) => (
        <Page title={name} within="workflows" lead={workflow.description}>
          <Tabs
            of={{
              Start: (
                <div className="columns">
                  <StartForm {...workflow} />
                  <About {...workflow} />
                </div>
              ),
              Runs: <RunList filter={{ workflow: name }} />,
              Contract: <ContractView {...workflow} />,
              Revisions: <Revisions {...workflow} />,
            }}
          />
        </Page>
      )}
    </LoadedPage>
  );
}

function StartForm({ name, input }: WorkflowDetail): ReactNode {
  const [text, setText] = useState(() => blankPayload(input));
  const [id, setId] = useState('');
  const post = usePostOnce();
  const start = useCommand(
    () => post<StartedRun>(withQuery(path`/v1/workflows/${name}/runs`, { id }), { body: text }),
    ({ answer: run, isRepeat }) => {
      announce(run.started || isRepeat ? `Started ${name}` : 'A run has this id already, so no new one was started');
      navigate(addressOf('runs', run.id));
    },
  );
  return (
    <div className="card">
      <Form onSubmit={start.mutate}>
        <PayloadEditor label="Input" schema={input} text={text} onChange={setText} error={start.error} />
        <TextField
          label="Run id"
          value={id}
          onChange={setId}
          hint="Optional. A repeat with the same id finds the first run."
        />
        <Failed error={start.error} />
        <div className="form-foot">
          <button type="submit" className="primary" disabled={start.isPending} aria-busy={start.isPending}>
            <Play /> Start a run
          </button>
        </div>
      </Form>
    </div>
  );
}

function About({ name, plugin, exposed, revision, schedules, openRuns }: WorkflowDetail): ReactNode {
  return (
    <Card title="About" aside={<a href={withQuery('/schedules', { new: 'workflow', target: name })}>Schedule it</a>}>
      <Facts
        of={{
          Plugin: <Link to="plugins" name={plugin} />,
          Revision: revision ?? 'Not recorded',
          'As an activity': exposed && <Link to="activities" name={name} />,
          Schedules: schedules && <Links to="schedules" names={schedules} />,
          'Open runs': openRuns && (
            <a href={withQuery('/runs', { workflow: name, status: 'running' })}>{count(openRuns.length)}</a>
          ),
        }}
      />
    </Card>
  );
}
