import { Play } from 'lucide-react';
import { type ReactNode, useState } from 'react';
import { writeExactly } from '../../common/exact-json.ts';
import { isObject } from '../../common/json.ts';
import {
  type ActivityDetail,
  type ActivityStats,
  type ActivitySummary,
  type CallStats,
  limitsText,
} from '../../resources/listings.ts';
import { ROUTES } from '../../resources/routes.ts';
import type { Schema } from '../../schema/contract.ts';
import {
  endpoint,
  token,
  useActivities,
  useCommand,
  useDeclared,
  useFlows,
  useLive,
  usePostOnce,
  useStats,
  withQuery,
} from '../api.ts';
import { Code, Json } from '../parts/code.tsx';
import { ChoiceFilter, Form, SearchFilter, Switch } from '../parts/controls.tsx';
import { Card, Facts, Page, Tabs } from '../parts/layout.tsx';
import { Link, Links, useParameters } from '../parts/links.tsx';
import { count, counted, duration } from '../parts/quantities.tsx';
import { Badge, Empty, Failed, Loaded, LoadedPage, Tag } from '../parts/states.tsx';
import { search, Table } from '../parts/table.tsx';
import { TrafficCharts, trafficColumns, TrafficFigures } from '../parts/traffic.tsx';
import { blankPayload, PayloadEditor } from '../payloads/payload-editor.tsx';
import { ContractView } from '../payloads/schema-tree.tsx';
import { masked } from '../payloads/secrecy.ts';
import { readTyped } from '../payloads/values.ts';
import { PauseButtons, usePauses, Waiting } from './backlogs.tsx';
import { Revisions } from './revisions.tsx';

const ORDERS = new Map<string, keyof CallStats>([
  ['calls', 'calls'],
  ['errors', 'errors'],
  ['latency', 'p95Ms'],
]);

export function ActivitiesPage(): ReactNode {
  return (
    <Page title="Activities" lead="What this host serves, with the calls of the last 15 minutes.">
      <Loaded live={useActivities()}>{({ activities }) => <Activities activities={activities} />}</Loaded>
    </Page>
  );
}

function Activities({ activities }: { activities: ActivitySummary[] }): ReactNode {
  const { q = '', plugin, sort = '' } = useParameters();
  const stats = new Map(useStats().data?.activities.map(({ name, recent }) => [name, recent]));
  const paused = new Set(usePauses().map(({ activity }) => activity));
  if (activities.length === 0) {
    return (
      <Empty title="No activities yet" command="riser new hello">
        Every operation that a plugin declares is one. This makes a plugin that works:
      </Empty>
    );
  }
  const ofPlugin = activities.filter((activity) => !plugin || activity.plugin === plugin);
  const found = search(ofPlugin, q, (activity) => `${activity.plugin} ${activity.description ?? ''}`);
  const order = ORDERS.get(sort);
  if (order) found.sort((a, b) => (stats.get(b.name)?.[order] ?? 0) - (stats.get(a.name)?.[order] ?? 0));
  const plugins = [...new Set(activities.map((activity) => activity.plugin))].sort();
  return (
    <>
      <div className="toolbar">
        <SearchFilter parameter="q" label="Search activities" />
        <ChoiceFilter parameter="plugin" label="Plugin" any="Any plugin" choices={plugins} />
        <ChoiceFilter parameter="sort" label="Order" any="By name" choices={[...ORDERS.keys()]} />
        <span className="quiet" role="status">
          {counted(found.length, 'activity', 'activities')}
        </span>
      </div>
      <Table
        label="Activities"
        rows={found}
        keyBy="name"
        columns={[
          {
            head: 'Activity',
            cell: ({ name }) => (
              <>
                <Link to="activities" name={name} isRow /> {paused.has(name) && <Badge state="paused" />}
              </>
            ),
          },
          { head: 'Plugin', cell: (activity) => activity.plugin },
          { head: 'Description', kind: 'prose', cell: ({ description }) => description },
          { head: 'Revision', kind: 'number', cell: ({ revision }) => count(revision) },
          ...trafficColumns<ActivitySummary>(({ name }) => stats.get(name)),
        ]}
        empty={<Empty title="No activity matches">Names, plugins and descriptions are searched.</Empty>}
      />
    </>
  );
}

export function ActivityPage({ name }: { name: string }): ReactNode {
  const live = useDeclared<ActivityDetail>(endpoint(ROUTES.host.activity, { name }));
  return (
    <LoadedPage live={live} title={name} within="activities">
      {(activity) => (
        <Page
          title={name}
          within="activities"
          lead={activity.description}
          badges={<Tag>{activity.revision === undefined ? 'not recorded' : `revision ${activity.revision}`}</Tag>}
          actions={
            activity.kind === 'activity' && (
              <PauseButtons of={{ plugin: activity.plugin, activity: name }} activities={[name]} />
            )
          }
        >
          <Waiting of={{ plugin: activity.plugin, activity: name }} />
          <Tabs
            of={{
              Contract: <Contract {...activity} />,
              'Try it': <TryIt activity={activity} />,
              Revisions: <Revisions {...activity} />,
              Usage: <Usage name={name} />,
            }}
          />
        </Page>
      )}
    </LoadedPage>
  );
}

function Contract(activity: ActivityDetail): ReactNode {
  const { name, kind, plugin, startToClose, heartbeat, retry, raw, relay, limits, priority, fairness } = activity;
  return (
    <>
      <ContractView {...activity} />
      <Card title="How it runs">
        <Facts
          of={{
            Plugin: <Link to="plugins" name={plugin} />,
            'As the workflow': kind === 'workflow' && <Link to="workflows" name={name} />,
            'Time for an attempt': startToClose,
            Heartbeat: heartbeat,
            Attempts: retry.attempts,
            Throttle: limitsText(limits, 'throttle'),
            'Most running': limitsText(limits, 'maxRunning'),
            Priority: priority,
            'Fair between': fairness !== undefined && <code>{fairness}</code>,
            'Missing fields': relay ? 'Stay missing' : 'Are filled in',
            Handler: raw && 'Takes and returns JSON bytes',
          }}
        />
      </Card>
    </>
  );
}

function Usage({ name }: { name: string }): ReactNode {
  const stats = useLive<ActivityStats>(endpoint(ROUTES.reports.activityStats, { name }));
  return (
    <>
      <div className="figures">
        <TrafficFigures recent={stats.data?.recent} />
      </div>
      <Loaded live={stats}>{({ series }) => <TrafficCharts series={series} />}</Loaded>
      <div className="columns level">
        <UsedBy name={name} />
        {stats.data?.mismatches.some(({ role, kind }) => role === 'output' || kind !== 'unknown') ? (
          <Card title="Mismatches">
            <Mismatches {...stats.data} />
          </Card>
        ) : (
          <Card title="Unknown fields">{stats.data && <UnknownFields {...stats.data} />}</Card>
        )}
      </div>
    </>
  );
}

function UsedBy({ name }: { name: string }): ReactNode {
  const flows = useFlows().data?.flows.filter(({ activities }) => activities.includes(name));
  const { data, error } = useLive<{ schedules: string[] }>(endpoint(ROUTES.schedules.ofActivity, { name }), {
    isFinal: () => true,
  });
  return (
    <Card title="Used by" aside={<a href={withQuery('/schedules', { new: 'activity', target: name })}>Schedule it</a>}>
      <Facts
        of={{
          Flows: flows && <Links to="flows" names={flows.map((flow) => flow.name)} />,
          Schedules: data ? (
            <Links to="schedules" names={data.schedules} />
          ) : (
            error && <span className="quiet">{error.message}</span>
          ),
        }}
      />
    </Card>
  );
}

function UnknownFields({ unknownFields, otherUnknownFields }: ActivityStats): ReactNode {
  return (
    <>
      <Table
        label="Unknown fields"
        rows={unknownFields}
        keyBy="path"
        columns={[
          { head: 'Path', kind: 'long', cell: (field) => <code>{field.path}</code> },
          { head: 'Dropped', kind: 'number', cell: (field) => count(field.count) },
        ]}
        empty={
          <Empty title="None so far">
            Fields that callers send and the contract lacks are dropped, and counted here.
          </Empty>
        }
      />
      {otherUnknownFields > 0 && (
        <small>And {count(otherUnknownFields)} more, at paths that the list has no room for.</small>
      )}
    </>
  );
}

const PROBLEMS = { unknown: 'Not declared', converted: 'Converted', invalid: 'Does not fit' };

function Mismatches({ mismatches }: ActivityStats): ReactNode {
  return (
    <Table
      label="Mismatches"
      rows={mismatches.map((each) => ({ ...each, id: `${each.role} ${each.kind} ${each.path}` }))}
      keyBy="id"
      columns={[
        { head: 'In', cell: ({ role }) => role },
        { head: 'Path', kind: 'long', cell: ({ path }) => <code>{path || '/'}</code> },
        { head: 'Problem', cell: ({ kind }) => PROBLEMS[kind] },
        { head: 'Types', cell: ({ types }) => types.join(', ') },
        { head: 'Seen', kind: 'number', cell: (each) => count(each.count) },
      ]}
    />
  );
}

// The tab "Try it".

type Mode = 'Direct' | 'Durable';
type Language = keyof typeof SNIPPETS;

const MEANINGS = { Direct: 'One attempt in this host.', Durable: 'Through Temporal, with retries.' };
const DIRECT_AGAIN = 'Calling again is another attempt, which the handler can recognise by its key.';

/** One call, written for each kind of caller. Each quotes the payload, so that nothing in it runs as code. */
const SNIPPETS = { curl, CLI: cli, TypeScript: typeScript };

function TryIt({ activity }: { activity: ActivityDetail }): ReactNode {
  const { name, kind, input: schema } = activity;
  const modes: Mode[] = kind === 'workflow' ? ['Durable'] : ['Direct', 'Durable'];
  const [mode, setMode] = useState(modes[0]!);
  const [text, setText] = useState(() => blankPayload(schema));
  const isDirect = mode === 'Direct';
  const target = endpoint(isDirect ? ROUTES.direct.call : ROUTES.direct.run, { name });
  const post = usePostOnce();
  const call = useCommand(async () => {
    const began = performance.now();
    const { answer: output } = await post(target, { body: text, advice: isDirect ? DIRECT_AGAIN : undefined });
    return { output, ms: performance.now() - began };
  });
  const { value: input = {} } = readTyped(text);

  return (
    <div className="columns">
      <div className="card">
        <Form onSubmit={call.mutate}>
          <PayloadEditor label="Input" schema={schema} text={text} onChange={setText} error={call.error} />
          <div className="form-foot wrapped">
            <Switch label="Kind of call" choices={modes} value={mode} onChange={setMode} />
            <small>{MEANINGS[mode]}</small>
            <button type="submit" className="primary" disabled={call.isPending} aria-busy={call.isPending}>
              <Play /> Call
            </button>
          </div>
        </Form>
      </div>
      <div className="stack in-view">
        <Card title="Output" aside={call.data && <Badge state="done">{duration(call.data.ms)}</Badge>}>
          <div aria-live="polite">
            {call.isIdle && <Empty title="Not called yet">A call from here is a real one.</Empty>}
            {call.isPending && <div className="loading" />}
            {call.data && <Json value={call.data.output} />}
            <Failed error={call.error} />
          </div>
        </Card>
        <Snippets schema={schema} call={{ name, isDirect, address: target.address, input }} />
      </div>
    </div>
  );
}

function Snippets({ schema, call }: { schema: Schema | undefined; call: Call }): ReactNode {
  const [language, setLanguage] = useState<Language>('curl');
  const write = SNIPPETS[language];
  const [real, shown] = [write(call), write({ ...call, input: masked(schema, call.input) })];
  const languages = Object.keys(SNIPPETS) as Language[];
  return (
    <Card
      title="The same call"
      aside={<Switch label="Language" choices={languages} value={language} onChange={setLanguage} />}
    >
      <Code text={real}>{shown}</Code>
      {shown !== real && <small>Secrets are masked here, and not in a copy.</small>}
    </Card>
  );
}

interface Call {
  name: string;
  isDirect: boolean;
  /** Its path on the host. */
  address: string;
  input: unknown;
}

function curl({ address, input }: Call): string {
  const lines = [
    `curl ${quoted(location.origin + address)}`,
    ...(token.get() ? ['-H "Authorization: Bearer $RISER_TOKEN"'] : []),
    `-H 'Content-Type: application/json'`,
    `--data-raw ${quoted(writeExactly(input))}`,
  ];
  return lines.join(' \\\n  ');
}

function cli({ name, isDirect, input }: Call): string {
  const json = writeExactly(input);
  const payload = json.startsWith('-') ? `-- ${quoted(json)}` : quoted(json);
  return `riser call ${/^\w[\w./-]*$/.test(name) ? name : quoted(name)}${isDirect ? ' --direct' : ''} --url ${quoted(location.origin)} \\\n  ${payload}`;
}

function typeScript({ name, isDirect, input }: Call): string {
  return [
    "import { createClient } from 'riser-host/client';",
    '',
    `const client = createClient({ url: ${JSON.stringify(location.origin)} });`,
    `const output = await client.${isDirect ? 'call' : 'run'}(${JSON.stringify(name)}, ${literal(input, '')});`,
  ].join('\n');
}

function quoted(word: string): string {
  return /^[\w:/.-]+$/.test(word) ? word : `'${word.replaceAll("'", String.raw`'\''`)}'`;
}

function literal(value: unknown, indent: string): string {
  if (Array.isArray(value)) return `[${value.map((item) => literal(item, indent)).join(', ')}]`;
  if (!isObject(value)) {
    const json = writeExactly(value);
    return /^-?\d+$/.test(json) && !Number.isSafeInteger(Number(json)) ? `${json}n` : json;
  }
  const inner = `${indent}  `;
  const lines = Object.entries(value).map(([key, member]) => `${inner}${keyOf(key)}: ${literal(member, inner)},\n`);
  return lines.length === 0 ? '{}' : `{\n${lines.join('')}${indent}}`;
}

/** Written plainly, `__proto__` would set the prototype. */
function keyOf(key: string): string {
  if (key === '__proto__') return '["__proto__"]';
  return /^[A-Za-z_$][\w$]*$/.test(key) ? key : JSON.stringify(key);
}
