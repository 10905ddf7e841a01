import { Play } from 'lucide-react';
import { type ReactNode, useState } from 'react';
import { ROUTES } from '../../resources/routes.ts';
import type { HookListing, StartedRun, WorkflowDetail, WorkflowListing } from '../../resources/runs.ts';
import { endpoint, useCommand, useDeclared, useLive, usePostOnce, useWorkflows, withQuery } from '../api.ts';
import { Form, TextField } from '../parts/controls.tsx';
import { announce } from '../parts/dialogs.tsx';
import { Card, Facts, Page, Tabs } from '../parts/layout.tsx';
import { addressOf, Link, Links, navigate } from '../parts/links.tsx';
import { count } from '../parts/quantities.tsx';
import { Empty, Failed, Loaded, LoadedPage } from '../parts/states.tsx';
import { type Column, Table } from '../parts/table.tsx';
import { blankPayload, PayloadEditor } from '../payloads/payload-editor.tsx';
import { ContractView } from '../payloads/schema-tree.tsx';
import { Revisions } from './revisions.tsx';
import { RunList } from './runs.tsx';

const SHARED: Column<WorkflowListing | HookListing>[] = [
  { head: 'Plugin', cell: ({ plugin }) => plugin },
  { head: 'Description', kind: 'prose', cell: ({ description }) => description },
  { head: 'Revision', kind: 'number', cell: ({ revision }) => count(revision) },
];

const WORKFLOW_COLUMNS: Column<WorkflowListing>[] = [
  { head: 'Workflow', cell: ({ name }) => <Link to="workflows" name={name} isRow /> },
  ...SHARED,
];

const HOOK_COLUMNS: Column<HookListing>[] = [
  { head: 'Hook', cell: ({ name }) => name },
  ...SHARED,
  { head: 'Binding', cell: ({ required }) => (required ? 'required' : 'optional') },
  { head: 'Time limit', kind: 'number', cell: ({ timeout }) => timeout },
];

export function WorkflowsPage(): ReactNode {
  const hooks = useDeclared<{ hooks: HookListing[] }>(endpoint(ROUTES.runs.hooks)).data?.hooks ?? [];
  const empty = <Empty title="No workflows yet">A plugin declares them under “workflows” in its descriptor.</Empty>;
  return (
    <Page title="Workflows" lead="The durable programs that plugins bring.">
      <Loaded live={useWorkflows()}>
        {({ workflows }) => (
          <Table label="Workflows" rows={workflows} keyBy="name" columns={WORKFLOW_COLUMNS} empty={empty} />
        )}
      </Loaded>
      {hooks.length > 0 && (
        <Card title="Hooks">
          <Table label="Hooks" rows={hooks} keyBy="name" columns={HOOK_COLUMNS} />
        </Card>
      )}
    </Page>
  );
}

export function WorkflowPage({ name }: { name: string }): ReactNode {
  const live = useLive<WorkflowDetail>(endpoint(ROUTES.runs.workflow, { name }));
  return (
    <LoadedPage live={live} title={name} within="workflows">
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
    () => post<StartedRun>(endpoint(ROUTES.runs.start, { name }, { id }), { body: text }),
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
        <div className="form-foot wrapped">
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
