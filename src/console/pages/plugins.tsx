import { RefreshCw } from 'lucide-react';
import type { ReactNode } from 'react';
import { writeExactly } from '../../common/exact-json.ts';
import type { LogLine, PluginListing, PluginStats } from '../../resources/listings.ts';
import { ROUTES } from '../../resources/routes.ts';
import { endpoint, request, useLive, usePlugins, withQuery } from '../api.ts';
import { Json } from '../parts/code.tsx';
import { ChoiceFilter, SearchFilter } from '../parts/controls.tsx';
import { CommandButton } from '../parts/dialogs.tsx';
import { Card, Facts, Figure, Page } from '../parts/layout.tsx';
import { Link, Links, useParameters } from '../parts/links.tsx';
import { bytes, clock, count, counted, NOTHING, Time } from '../parts/quantities.tsx';
import { Badge, Empty, Loaded, LoadedPage, Notes, Notice, Problems, toneOf } from '../parts/states.tsx';
import { type Column, Table } from '../parts/table.tsx';
import { PauseButtons, usePauses, Waiting } from './backlogs.tsx';

const ACTIVITIES_SHOWN = 20;

const LEVELS = ['debug', 'info', 'warn', 'error'];

export function PluginsPage(): ReactNode {
  const stats = usePluginStats();
  const paused = Map.groupBy(usePauses(), ({ plugin }) => plugin);
  const columns: Column<PluginListing>[] = [
    { head: 'Plugin', cell: ({ name }) => <Link to="plugins" name={name} isRow /> },
    {
      head: 'Status',
      cell: ({ name, status }) => (
        <span className="badges">
          <Badge state={status} />
          {paused.has(name) && <Badge state="paused">{paused.get(name)!.length} paused</Badge>}
        </span>
      ),
    },
    { head: 'Version', cell: ({ version }) => version ?? NOTHING },
    { head: 'About', kind: 'prose', cell: ({ problems, description }) => problems[0]?.message ?? description },
    { head: 'Activities', kind: 'number', cell: ({ activities }) => count(activities.length) },
    { head: 'Threads', kind: 'number', cell: ({ threads }) => count(threads) },
    { head: 'Memory', kind: 'number', cell: ({ name }) => bytes(stats.get(name)?.memoryBytes || undefined) },
    { head: 'Restarts', kind: 'number', cell: ({ restarts }) => count(restarts) },
  ];
  const empty = (
    <Empty title="No plugins yet" command="riser new hello">
      Each folder in plugins/ is one. This makes one that works:
    </Empty>
  );
  return (
    <Page
      title="Plugins"
      lead="A reload reads the project again. Calls under way finish on the old version."
      actions={<ReloadButton />}
    >
      <Loaded live={usePlugins()}>
        {({ plugins }) => <Table label="Plugins" rows={plugins} keyBy="name" columns={columns} empty={empty} />}
      </Loaded>
    </Page>
  );
}

function usePluginStats(): Map<string, PluginStats> {
  const { data } = useLive<{ plugins: PluginStats[] }>(endpoint(ROUTES.reports.pluginStats));
  return new Map(data?.plugins.map((stats) => [stats.name, stats]));
}

export function PluginTrouble({ plugin: { name, status, problems } }: { plugin: PluginListing }): ReactNode {
  const isServing = status === 'stale';
  const title = (
    <>
      The plugin <Link to="plugins" name={name} /> is refused{isServing && ', and its last good version serves'}
    </>
  );
  return <Problems title={title} isServing={isServing} problems={problems} />;
}

function ReloadButton(): ReactNode {
  return <CommandButton label="Reload" icon={RefreshCw} run={reload} />;
}

async function reload(): Promise<string> {
  const { plugins } = await request<{ plugins: PluginListing[] }>(endpoint(ROUTES.host.reload));
  const refused = plugins.filter(({ status }) => status !== 'loaded').length;
  return refused === 0 ? 'Reloaded the project' : `Reloaded the project, with ${counted(refused, 'plugin')} refused`;
}

export function PluginPage({ name }: { name: string }): ReactNode {
  return (
    <LoadedPage live={usePlugins()} title={name} within="plugins">
      {({ plugins }) => {
        const plugin = plugins.find((each) => each.name === name);
        const badges = plugin && <Badge state={plugin.status} />;
        const pausable = plugin?.activities.filter((activity) => !plugin.workflows.includes(activity)) ?? [];
        const actions = (
          <>
            <PauseButtons of={{ plugin: name }} activities={pausable} />
            <ReloadButton />
          </>
        );
        return (
          <Page title={name} within="plugins" badges={badges} lead={plugin?.description} actions={actions}>
            {plugin ? <Plugin plugin={plugin} /> : <Empty title="No such plugin">If its folder is new, reload.</Empty>}
          </Page>
        );
      }}
    </LoadedPage>
  );
}

function Plugin({ plugin }: { plugin: PluginListing }): ReactNode {
  const { memoryBytes, memoryLimitBytes, lastCrash } = usePluginStats().get(plugin.name) ?? {};
  return (
    <>
      <PluginTrouble plugin={plugin} />
      {plugin.status !== 'refused' && (
        <div className="figures">
          <Figure name="Version" value={plugin.version ?? NOTHING} note={<Time lead="loaded" at={plugin.loadedAt} />} />
          <Figure name="Threads" value={count(plugin.threads)} note={`${plugin.isolation} isolation`} />
          <Figure name="Calls" value={count(plugin.calls)} note="waiting or running" />
          <Figure name="Memory" value={bytes(memoryBytes)} note={`at most ${bytes(memoryLimitBytes)} a thread`} />
          <Figure name="Restarts" value={count(plugin.restarts)} note="since the host started" />
        </div>
      )}
      <Waiting of={{ plugin: plugin.name }} activities={plugin.activities} />
      {lastCrash && (
        <Notice tone="warn" title={<Time lead="It last crashed" at={lastCrash.at} />}>
          <p className="verbatim">{lastCrash.message}</p>
        </Notice>
      )}
      <Notes notes={plugin.notes} />
      <Contents {...plugin} />
      <Logs plugin={plugin.name} />
      {plugin.skipped.length > 0 && (
        <Card title="Operations that are not served">
          <Table
            label="Operations that are not served"
            rows={plugin.skipped}
            keyBy="operation"
            columns={[
              { head: 'Operation', cell: ({ operation }) => <code>{operation}</code> },
              { head: 'Reason', kind: 'long', cell: ({ reason }) => reason },
            ]}
          />
        </Card>
      )}
    </>
  );
}

function Contents({ name, folder, activities, workflows, hooks, learnedAt }: PluginListing): ReactNode {
  const all = (
    <a href={withQuery('/activities', { plugin: name })}>{counted(activities.length, 'activity', 'activities')}</a>
  );
  return (
    <Card title="Contents">
      <Facts
        of={{
          Activities: activities.length > ACTIVITIES_SHOWN ? all : <Links to="activities" names={activities} />,
          Workflows: workflows.length > 0 && <Links to="workflows" names={workflows} />,
          Hooks: hooks.join(', '),
          Learned: learnedAt && <Time at={learnedAt} />,
          Folder: <code>{folder}</code>,
        }}
      />
    </Card>
  );
}

/** A plugin's latest lines, newest first. */
function Logs({ plugin }: { plugin: string }): ReactNode {
  const { level, q = '' } = useParameters();
  const logs = useLive<{ lines: LogLine[] }>(endpoint(ROUTES.reports.logs, { name: plugin }));
  const matches = (line: LogLine): boolean =>
    (!level || line.level === level) &&
    `${line.message} ${writeExactly(line.fields)}`.toLowerCase().includes(q.toLowerCase());
  const filters = (
    <>
      <SearchFilter parameter="q" label="Search the lines" />
      <ChoiceFilter parameter="level" label="Level" any="Any level" choices={LEVELS} />
    </>
  );
  return (
    <Card title="Recent logs" aside={filters}>
      <Loaded live={logs}>
        {({ lines }) => {
          if (lines.length === 0)
            return <Empty title="Nothing logged yet">What its handlers write to ctx.log appears here.</Empty>;
          const shown = lines.filter(matches).reverse();
          if (shown.length === 0) return <Empty title="No line matches" />;
          return (
            <div className="logs">
              {shown.map((line) => (
                <Line key={line.serial} {...line} />
              ))}
            </div>
          );
        }}
      </Loaded>
    </Card>
  );
}

function Line({ time, level, message, fields }: LogLine): ReactNode {
  const { stack, ...others } = fields;
  return (
    <details>
      <summary>
        <time className="quiet" dateTime={time}>
          {clock(time)}
        </time>
        <span className={`level ${toneOf(level)}`}>{level}</span>
        <span className="verbatim">{message}</span>
        {typeof fields.activity === 'string' && <span className="quiet">{fields.activity}</span>}
      </summary>
      <Json value={others} />
      {typeof stack === 'string' && <pre className="verbatim quiet">{stack}</pre>}
    </details>
  );
}
