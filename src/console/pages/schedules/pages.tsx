import { Pause, Pencil, Play, Plus, Trash2, Zap } from 'lucide-react';
import type { ReactNode } from 'react';
import { ROUTES } from '../../../resources/routes.ts';
import type { ScheduleListing, SchedulePage } from '../../../resources/schedules.ts';
import { endpoint, request, useLive, usePostOnce, withQuery } from '../../api.ts';
import { Json } from '../../parts/code.tsx';
import { CommandButton } from '../../parts/dialogs.tsx';
import { Card, Facts, Figure, Page } from '../../parts/layout.tsx';
import { here, Link, navigate, useParameters } from '../../parts/links.tsx';
import { count, ExactTime, Time } from '../../parts/quantities.tsx';
import { Badge, Empty, Loaded, LoadedPage } from '../../parts/states.tsx';
import { type Column, Pager, Table } from '../../parts/table.tsx';
import { describeTiming } from './draft.ts';
import { NewSchedule, ScheduleEditor } from './schedule-forms.tsx';

const COLUMNS: Column<ScheduleListing>[] = [
  { head: 'Schedule', cell: ({ name }) => <Link to="schedules" name={name} isRow /> },
  { head: 'Status', cell: ({ paused }) => <Badge state={paused ? 'paused' : 'active'} /> },
  { head: 'Starts', cell: ({ activity, workflow }) => activity ?? workflow },
  { head: 'When', kind: 'prose', cell: (schedule) => <code>{describeTiming(schedule)}</code> },
  { head: 'Last', kind: 'number', cell: (schedule) => <Time at={newestFirst(schedule)[0]?.startedAt} /> },
  { head: 'Next', kind: 'number', cell: ({ next, paused }) => <Time at={paused ? undefined : next[0]} /> },
];

export function SchedulesPage(): ReactNode {
  const { new: isNew } = useParameters();
  if (isNew !== undefined) {
    return (
      <Page title="New schedule" within="schedules">
        <NewSchedule />
      </Page>
    );
  }
  const create = (
    <a className="button primary" href="/schedules?new">
      <Plus /> New schedule
    </a>
  );
  return (
    <Page title="Schedules" lead="Temporal keeps them, so they fire for as long as any host is up." actions={create}>
      <Schedules />
    </Page>
  );
}

function Schedules(): ReactNode {
  const { page } = useParameters();
  const empty = (
    <Empty title="No schedules yet">
      A schedule starts a workflow or an activity by cron, at an interval, or once.
    </Empty>
  );
  return (
    <Loaded live={useLive<SchedulePage>(endpoint(ROUTES.schedules.list, {}, { page }))}>
      {({ schedules, next }) => (
        <>
          <Table label="Schedules" rows={schedules} keyBy="name" columns={COLUMNS} empty={empty} />
          <Pager next={next} />
        </>
      )}
    </Loaded>
  );
}

export function ScheduleView({ name }: { name: string }): ReactNode {
  const isEditing = useParameters().edit !== undefined;
  const live = useLive<ScheduleListing>(endpoint(ROUTES.schedules.show, { name }));
  return (
    <LoadedPage live={live} title={name} within="schedules">
      {(schedule) => (
        <Page
          title={name}
          within="schedules"
          lead={schedule.paused && schedule.note}
          badges={<Badge state={schedule.paused ? 'paused' : 'active'} />}
          actions={!isEditing && <Commands {...schedule} />}
        >
          {isEditing ? <ScheduleEditor schedule={schedule} /> : <Schedule {...schedule} />}
        </Page>
      )}
    </LoadedPage>
  );
}

function Schedule(schedule: ScheduleListing): ReactNode {
  const { name, activity, workflow, input, next, running, counts, paused, createdAt, updatedAt } = schedule;
  return (
    <>
      <div className="figures">
        <Figure name="Next" value={<Time at={paused ? undefined : next[0]} />} note={describeTiming(schedule)} />
        <Figure name="Started" value={count(counts.started)} note={`${count(running.length)} running`} />
        <Figure name="Skipped" value={count(counts.skipped)} note="while a run was still open" />
        <Figure name="Missed" value={count(counts.missed)} note="while Temporal was down" />
      </div>
      <div className="columns">
        <Card title="Definition" aside={<a href={withQuery('/audit', { target: name })}>Its audit</a>}>
          <Facts
            of={{
              Activity: activity && <Link to="activities" name={activity} />,
              Workflow: workflow && (workflow.startsWith('Riser') ? workflow : <Link to="workflows" name={workflow} />),
              Flow: schedule.flow && <Link to="flows" name={schedule.flow} />,
              Input: input !== undefined && <Json value={input} />,
              [paused ? 'Once resumed' : 'Coming']:
                next.length > 0 &&
                next.map((at) => (
                  <div key={at}>
                    <ExactTime at={at} />
                  </div>
                )),
              Created: <Time at={createdAt} />,
              Changed: updatedAt && <Time at={updatedAt} />,
            }}
          />
        </Card>
        <Card title="Recent runs">
          <Table
            label="Recent runs"
            rows={newestFirst(schedule)}
            keyBy="runId"
            columns={[
              { head: 'Run', kind: 'prose', cell: ({ id, runId }) => <Link to="runs" name={id} runId={runId} isRow /> },
              { head: 'Started', kind: 'number', cell: ({ startedAt }) => <Time at={startedAt} /> },
            ]}
            empty={<Empty title="It has not fired yet" />}
          />
        </Card>
      </div>
    </>
  );
}

function newestFirst({ recent }: ScheduleListing): ScheduleListing['recent'] {
  return recent.toSorted((a, b) => b.startedAt.localeCompare(a.startedAt));
}

function Commands({ name, paused, flow, wired }: ScheduleListing): ReactNode {
  const send = (verb: 'pause' | 'resume', done: string, note?: string): Promise<string> =>
    request(endpoint(ROUTES.schedules[verb], { name }, { note })).then(() => `${done} ${name}`);

  const post = usePostOnce();

  async function trigger(): Promise<string> {
    const { isRepeat } = await post(endpoint(ROUTES.schedules.trigger, { name }));
    return `Triggered ${name}${isRepeat ? ', once for this try and the one that got no answer' : ''}`;
  }

  async function remove(): Promise<string> {
    await request(endpoint(ROUTES.schedules.delete, { name }));
    navigate('/schedules', { replace: true });
    return `Deleted ${name}`;
  }

  return (
    <>
      <CommandButton
        label="Trigger"
        icon={Zap}
        run={trigger}
        confirm={{
          question: `Trigger ${name}?`,
          consequence: 'It fires now, besides its usual times.',
          answer: 'Trigger it',
        }}
      />
      {paused ? (
        <CommandButton key="resume" label="Resume" icon={Play} run={() => send('resume', 'Resumed')} />
      ) : (
        <CommandButton
          key="pause"
          label="Pause"
          icon={Pause}
          run={(note) => send('pause', 'Paused', note)}
          confirm={{
            question: `Pause ${name}?`,
            consequence: 'It starts nothing until it is resumed.',
            answer: 'Pause it',
            note: 'Note',
          }}
        />
      )}
      {!flow && !wired && (
        <a className="button" href={here({ edit: 1 })}>
          <Pencil /> Edit
        </a>
      )}
      <CommandButton
        label="Delete"
        icon={Trash2}
        run={remove}
        confirm={{
          question: `Delete ${name}?`,
          consequence: 'This cannot be undone. Runs that it has started go on.',
          answer: 'Delete it',
          isDestructive: true,
        }}
      />
    </>
  );
}
