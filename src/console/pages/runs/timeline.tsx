import { type ReactNode, useState } from 'react';
import { writeExactly } from '../../../common/exact-json.ts';
import type {
  FailureListing,
  PendingAttempt,
  RunDetail,
  RunEvent,
  RunHistory,
  RunStep,
} from '../../../resources/runs.ts';
import { Code, Json } from '../../parts/code.tsx';
import { Card, Facts } from '../../parts/layout.tsx';
import { Link } from '../../parts/links.tsx';
import { clock, count, counted, duration, Time, useNow } from '../../parts/quantities.tsx';
import { Badge, Empty, Notice, toneOf } from '../../parts/states.tsx';
import { Table } from '../../parts/table.tsx';

interface Span {
  start: number;
  end: number;
}

/** A bar for each step, pale while it waited for a worker. */
export function Timeline({ run, part }: { run: RunDetail; part: RunHistory }): ReactNode {
  const now = useNow();
  const start = Date.parse(run.startedAt);
  const last = Date.parse(part.history.at(-1)?.at ?? run.startedAt);
  const span = { start, end: Math.max(start + 1, last, run.status === 'running' && part.next === undefined ? now : 0) };
  return (
    <Card title="Timeline" aside={<span className="quiet">{duration(span.end - start)}</span>}>
      {run.pending.map((attempt) => attempt.lastFailure && <Retrying key={attempt.activityId} {...attempt} />)}
      {part.timeline.length === 0 ? (
        <Empty title="No steps">Activities, timers, signals and child runs appear here.</Empty>
      ) : (
        <div className="timeline">
          {part.timeline.map((step) => (
            <Step key={step.id} step={step} span={span} events={part.history} isOver={run.status !== 'running'} />
          ))}
        </div>
      )}
    </Card>
  );
}

function Retrying({ activity, attempt, maxAttempts, nextAttemptAt, lastFailure }: PendingAttempt): ReactNode {
  return (
    <Notice tone="warn" title={`${activity} is at attempt ${attempt}${maxAttempts ? ` of ${maxAttempts}` : ''}`}>
      {lastFailure && <p className="verbatim">{lastFailure.message}</p>}
      {nextAttemptAt && (
        <p className="quiet">
          Next attempt: <Time at={nextAttemptAt} />
        </p>
      )}
    </Notice>
  );
}

function Step(props: { step: RunStep; span: Span; events: RunEvent[]; isOver: boolean }): ReactNode {
  const { step, span, events, isOver } = props;
  const [isOpen, setOpen] = useState(false);
  const status = isOver && step.status === 'running' ? 'unfinished' : step.status;
  const scheduled = Date.parse(step.scheduledAt);
  const started = Date.parse(step.startedAt ?? step.scheduledAt);
  const ended = step.endedAt ? Date.parse(step.endedAt) : span.end;
  const share = (ms: number): string => `${(100 * ms) / (span.end - span.start)}%`;
  return (
    <details onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
      <summary>
        <span className="step-name">
          <b>{step.label ?? step.name}</b> <span className="quiet">{step.label ? step.name : step.kind}</span>
        </span>
        <span className={`track ${toneOf(status)}`}>
          <i className="waiting" style={{ left: share(scheduled - span.start), width: share(started - scheduled) }} />
          <i style={{ left: share(started - span.start), width: share(ended - started) }} />
        </span>
        <span className="number">{duration(ended - scheduled)}</span>
        <Badge state={status} />
      </summary>
      {isOpen && <StepDetail step={step} events={events.filter((event) => event.step === step.id)} />}
    </details>
  );
}

function StepDetail({
  step: { id, attempts, child, failure, scheduledAt },
  events,
}: {
  step: RunStep;
  events: RunEvent[];
}): ReactNode {
  const carrying = events.filter(({ payloadBytes }) => payloadBytes !== undefined);
  const [input, output] = [carrying.find((event) => event.id === id), carrying.findLast((event) => event.id !== id)];
  return (
    <Facts
      of={{
        Began: clock(scheduledAt),
        Attempts: attempts,
        Run: child && <Link to="runs" name={child.id} runId={child.runId} />,
        Input: input && <Payload {...input} />,
        Output: output && <Payload {...output} />,
        Failure: failure && <Failure {...failure} />,
      }}
    />
  );
}

function Payload({ payload, payloadBytes }: RunEvent): ReactNode {
  return payload === undefined ? (
    <span className="quiet">{count(payloadBytes)} bytes, not shown</span>
  ) : (
    <Json value={payload} />
  );
}

export function Events({ events }: { events: RunEvent[] }): ReactNode {
  return (
    <details className="card">
      <summary>
        <b>History</b> <span className="quiet">{counted(events.length, 'event')}</span>
      </summary>
      <Table
        label="History"
        rows={events}
        keyOf={({ id }) => id}
        columns={[
          { head: 'Id', kind: 'number', cell: ({ id }) => id },
          { head: 'Time', cell: ({ at }) => clock(at) },
          { head: 'Event', cell: ({ type }) => type },
          {
            head: 'Detail',
            kind: 'prose',
            cell: ({ failure, payload }) => failure?.message ?? <code>{writeExactly(payload)}</code>,
          },
        ]}
      />
    </details>
  );
}

/** A failure, and each of its causes. */
export function Failure({ message, type, stack, cause }: FailureListing): ReactNode {
  return (
    <>
      <p className="verbatim">
        {message} {type && <code className="quiet">[{type}]</code>}
      </p>
      {stack && (
        <details>
          <summary className="quiet">Stack</summary>
          <Code text={stack} />
        </details>
      )}
      {cause && <Failure {...cause} />}
    </>
  );
}
