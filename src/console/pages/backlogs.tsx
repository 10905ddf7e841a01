// Pauses and backlogs, on the overview and on the pages of activities and plugins.
import { Pause as PauseIcon, Play } from 'lucide-react';
import type { ReactNode } from 'react';
import {
  type BacklogRow,
  backlogRows,
  type Backlogs,
  groupPauses,
  type Pause,
  type PauseGroup,
} from '../../resources/backlogs.ts';
import { ROUTES } from '../../resources/routes.ts';
import { endpoint, request, useLive } from '../api.ts';
import { CommandButton } from '../parts/dialogs.tsx';
import { Card } from '../parts/layout.tsx';
import { Link } from '../parts/links.tsx';
import { count, counted, duration, Time } from '../parts/quantities.tsx';
import { Notice } from '../parts/states.tsx';
import { Table } from '../parts/table.tsx';

/** What a page is about. */
interface Subject {
  plugin: string;
  activity?: string;
}

function useBacklogs(): Backlogs | undefined {
  return useLive<Backlogs>(endpoint(ROUTES.host.backlogs)).data;
}

export function usePauses(subject?: Subject): Pause[] {
  return pausesOf(useBacklogs(), subject);
}

function pausesOf(backlogs: Backlogs | undefined, subject: Subject | undefined): Pause[] {
  const isAbout = ({ activity, plugin }: Pause): boolean =>
    !subject || (subject.activity === undefined ? plugin === subject.plugin : activity === subject.activity);
  return backlogs?.pauses.filter(isAbout) ?? [];
}

/** Nothing is drawn while nothing is paused and nothing waits. `activities` are those whose limits count. */
export function Waiting({ of, activities = [] }: { of?: Subject; activities?: readonly string[] }): ReactNode {
  const all = useBacklogs();
  if (!all) return null;
  const owners = new Set([of?.plugin, of?.activity, ...activities]);
  const queues = all.queues?.filter(({ plugin }) => !of || plugin === of.plugin);
  const limits = all.limits?.filter(({ owner }) => !of || owners.has(owner));
  const rows = backlogRows({ ...all, queues, limits }).map((row, id) => ({ ...row, id }));
  const ageOf = ({ oldestAt }: BacklogRow): string =>
    duration(oldestAt === undefined ? undefined : Math.max(0, Date.parse(all.at) - Date.parse(oldestAt)));
  return (
    <>
      {groupPauses(pausesOf(all, of)).map((group) => (
        <Paused key={group.activities[0]} {...group} />
      ))}
      {rows.length > 0 && (
        <Card title="Backlogs">
          <Table
            label="Backlogs"
            rows={rows}
            keyBy="id"
            columns={[
              { head: 'Of', kind: 'prose', cell: ({ name }) => name },
              { head: 'Waits for', cell: ({ waitsFor }) => waitsFor },
              { head: 'Calls', kind: 'number', cell: ({ waiting }) => count(waiting) },
              { head: 'Oldest', kind: 'number', cell: ageOf },
            ]}
          />
        </Card>
      )}
    </>
  );
}

function Paused({ activities, plugin, by, at, note }: PauseGroup): ReactNode {
  const title =
    activities.length === 1 ? (
      <>
        <Link to="activities" name={activities[0]!} /> is paused
      </>
    ) : (
      <>
        {counted(activities.length, 'activity', 'activities')} of <Link to="plugins" name={plugin} /> are paused
      </>
    );
  return (
    <Notice tone="warn" title={title}>
      {note && <p className="verbatim">{note}</p>}
      <p className="quiet">
        By {by}, <Time at={at} />. Durable calls wait, and direct calls still run.
      </p>
    </Notice>
  );
}

/** A plugin of whose `activities` only some are paused has both. */
export function PauseButtons({ of, activities }: { of: Subject; activities: readonly string[] }): ReactNode {
  const paused = new Set(usePauses(of).map(({ activity }) => activity));
  const name = of.activity ?? of.plugin;
  const { pause, resume, pausePlugin, resumePlugin } = ROUTES.pauses;
  const isPlugin = of.activity === undefined;
  const send = (
    route: (typeof ROUTES.pauses)[keyof typeof ROUTES.pauses],
    done: string,
    note?: string,
  ): Promise<string> => request(endpoint(route, { name }, { note, by: 'the console' })).then(() => `${done} ${name}`);
  return (
    <>
      {activities.some((activity) => !paused.has(activity)) && (
        <CommandButton
          label="Pause"
          icon={PauseIcon}
          run={(note) => send(isPlugin ? pausePlugin : pause, 'Paused', note)}
          confirm={{
            question: `Pause ${isPlugin ? 'the activities of ' : ''}${name}?`,
            consequence: 'Durable calls wait on every host until you resume. Direct calls are not paused.',
            answer: 'Pause it',
            note: 'Note',
          }}
        />
      )}
      {paused.size > 0 && (
        <CommandButton label="Resume" icon={Play} run={() => send(isPlugin ? resumePlugin : resume, 'Resumed')} />
      )}
    </>
  );
}
