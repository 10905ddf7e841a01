import { Pause, Pencil, Play, Trash2, Zap } from 'lucide-react';
import type { ReactNode } from 'react';
import type { ScheduleListing } from '../../../resources/schedules.ts';
import { path, request, usePostOnce, withQuery } from '../../api/http.ts';
import { useLive } from '../../api/live.ts';
import { Json } from '../../parts/code.tsx';
import { CommandButton } from '../../parts/dialogs.tsx';
import { Card, Facts, Figure, Page } from '../../parts/layout.tsx';
import { here, Link, navigate, useParameters } from '../../parts/links.tsx';
import { count, ExactTime, Time } from '../../parts/quantities.tsx';
import { Badge, Empty, LoadedPage } from '../../parts/states.tsx';
import { Table } from '../../parts/table.tsx';
import { describeTiming } from './draft.ts';
import { ScheduleEditor } from './schedule-forms.tsx';

export function SchedulePage({ name }: { name: string }): ReactNode {
  const isEditing = useParameters().edit !== undefined;
  return (
    <LoadedPage live={useLive<ScheduleListing>(path`/v1/schedules/${name}`)} title={name} within="schedules">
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
  const { name, activity, workflow, input, next, recent, running, counts, paused, createdAt, updatedAt } = schedule;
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
            rows={recent.toSorted((a, b) => b.startedAt.localeCompare(a.startedAt))}
            keyOf={({ runId }) => runId}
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

function Commands({ name, paused, flow, wired }: ScheduleListing): ReactNode {
  const address = path`/v1/schedules/${name}`;
  const send = (verb: string, done: string, note?: string): Promise<string> =>
    request('POST', withQuery(`${address}/${verb}`, { note })).then(() => `${done} ${name}`);

  const post = usePostOnce();

  async function trigger(): Promise<string> {
    const { isRepeat } = await post(`${address}/trigger`);
    return `Triggered ${name}${isRepeat ? ', once for this try and the one that got no answer' : ''}`;
  }

  async function remove(): Promise<string> {
    await request('DELETE', address);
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
