// Every route of the operator's port. The server, its OpenAPI document, the client and the console all read this
// table, so it imports nothing.
//
// To add a route, give it a row here. The compiler then asks for its handler in `api/handlers/<group>.ts`. Its method
// goes in `client/client.ts`, and its command in `cli/commands/`. The work itself, with its entry in the audit if it
// changes anything, goes in `operations/`.

/** Who may use a route: anyone, holders of either token, or holders of the operator's. */
export type Access = 'open' | 'call' | 'operator';

/**
 * - `firstLoad`: the host's first load of its project, so that no list is empty only because the host is starting.
 * - `currentLoad`: any load that is under way, since flows are compiled at its end.
 * - `temporal`: the host's first attempt to connect to Temporal, whether it succeeds or not.
 */
export type Wait = 'firstLoad' | 'currentLoad' | 'temporal';

interface Rules {
  readonly access: Access;
  /** What a request waits for before its handler runs, in this order. */
  readonly waitsFor: readonly Wait[];
  /** Its JSON comes with `X-Content-Type-Options` and, for a GET, an `ETag`, so that a poll is sent only changes. */
  readonly cacheable?: boolean;
  /** Its body is a payload, and has a payload's limit in place of a command's. */
  readonly takesPayload?: boolean;
  /** Its body is a file, which its handler reads as it comes. */
  readonly takesFile?: boolean;
}

export interface Route<Path extends string = string> extends Rules {
  readonly method: 'GET' | 'POST' | 'PATCH' | 'DELETE';
  /** `{name}` stands for one segment. */
  readonly path: Path;
  readonly summary: string;
}

/** The values for the `{name}`s of a path. */
export type Params<Path extends string> = Readonly<Record<ParamName<Path>, string>>;

type ParamName<Path> = Path extends `${string}{${infer Name}}${infer Rest}` ? Name | ParamName<Rest> : never;

export const PARAM = /\{(\w+)\}/g;

const PROBE: Rules = { access: 'open', waitsFor: [] };
const CALL: Rules = { access: 'call', waitsFor: [] };
/** For a listing that callers may read. */
const FOR_CALLERS: Rules = { access: 'call', waitsFor: ['firstLoad'] };
const AT_ONCE: Rules = { access: 'operator', waitsFor: [] };
const ONCE_LOADED: Rules = { access: 'operator', waitsFor: ['firstLoad'] };
/** For a figure of this host that the console polls. */
const REPORT: Rules = { ...ONCE_LOADED, cacheable: true };
/** For a route that asks Temporal. */
const OPERATION: Rules = { access: 'operator', waitsFor: ['firstLoad', 'temporal'], cacheable: true };
const WITH_PAYLOAD: Rules = { ...OPERATION, takesPayload: true };
const FLOW_LISTING: Rules = { access: 'operator', waitsFor: ['currentLoad'] };
const FLOW_OPERATION: Rules = { access: 'operator', waitsFor: ['temporal', 'currentLoad'] };
const RETRY: Rules = { access: 'operator', waitsFor: ['firstLoad', 'temporal', 'currentLoad'] };

/** By the file of their handlers. */
export const ROUTES = {
  /** Node's own server answers these, without the router. It tries them in this order. */
  direct: {
    call: route('POST', '/v1/activities/{name}/call', CALL, 'One attempt in this host, without Temporal.'),
    run: route(
      'POST',
      '/v1/activities/{name}/run',
      CALL,
      'Through Temporal, with retries. A used Idempotency-Key gives the first result, or 422 for another input.',
    ),
    liveness: route('GET', '/healthz/liveness', PROBE, 'Whether the host answers.'),
    readiness: route('GET', '/healthz/readiness', PROBE, 'Whether the host should be sent work.'),
  },
  host: {
    activities: route('GET', '/v1/activities', FOR_CALLERS, 'The activities, with their contracts.'),
    activity: route('GET', '/v1/activities/{name}', FOR_CALLERS, 'An activity, with its revisions.'),
    openApi: route('GET', '/v1/openapi.json', FOR_CALLERS, 'This document.'),
    manifest: route('GET', '/v1/manifest', FOR_CALLERS, 'The manifest for backplane.'),
    plugins: route('GET', '/v1/plugins', ONCE_LOADED, 'The plugins, with their problems.'),
    reload: route('POST', '/v1/reload', AT_ONCE, 'Load the project again.'),
    backlogs: route('GET', '/v1/backlogs', REPORT, 'What waits for a host, a limit or a pause, and what is paused.'),
    metrics: route('GET', '/metrics', AT_ONCE, "The metrics, in Prometheus's format."),
    mcpPost: route('POST', '/mcp', FOR_CALLERS, "MCP's messages, with the activities as tools."),
    mcpGet: route('GET', '/mcp', FOR_CALLERS, "MCP's stream of a session. The host keeps no sessions."),
    mcpDelete: route('DELETE', '/mcp', FOR_CALLERS, "MCP's end of a session. The host keeps no sessions."),
  },
  files: {
    upload: route(
      'POST',
      '/v1/files',
      { ...CALL, takesFile: true },
      'Store the body as a file, and give its reference.',
    ),
    download: route('GET', '/v1/files/{id}', CALL, "A file's bytes, or a range of them."),
  },
  reports: {
    status: route('GET', '/v1/status', { ...REPORT, waitsFor: [] }, 'The state of the host, Temporal and the store.'),
    stats: route('GET', '/v1/stats', REPORT, 'Attempts, errors and percentiles.'),
    activityStats: route('GET', '/v1/stats/activities/{name}', REPORT, "An activity's statistics."),
    pluginStats: route('GET', '/v1/stats/plugins', REPORT, "Each plugin's threads, memory and restarts."),
    logs: route('GET', '/v1/plugins/{name}/logs', REPORT, "A plugin's last log lines."),
    contractDiff: route('GET', '/v1/contracts/{name}/diff', OPERATION, 'Compare two revisions of a contract.'),
    suggestion: route('GET', '/v1/contracts/{name}/suggestion', ONCE_LOADED, 'Fields to declare, from the traffic.'),
    audit: route('GET', '/v1/audit', OPERATION, "Operators' commands, newest first."),
  },
  runs: {
    workflows: route('GET', '/v1/workflows', OPERATION, 'The workflows that plugins declare.'),
    workflow: route('GET', '/v1/workflows/{name}', OPERATION, 'A workflow, with what uses it.'),
    hooks: route('GET', '/v1/hooks', OPERATION, 'The hooks that plugins declare.'),
    start: route('POST', '/v1/workflows/{name}/runs', WITH_PAYLOAD, 'Start a run.'),
    list: route('GET', '/v1/runs', OPERATION, 'The runs: open ones, then the latest to end.'),
    show: route('GET', '/v1/runs/{id}', OPERATION, 'A run, with the start of its history.'),
    history: route('GET', '/v1/runs/{id}/history', OPERATION, "A page of a run's history."),
    result: route('GET', '/v1/runs/{id}/result', OPERATION, "Wait for a run's result."),
    cancel: route('POST', '/v1/runs/{id}/cancel', OPERATION, 'Ask a run to stop.'),
    terminate: route('POST', '/v1/runs/{id}/terminate', OPERATION, 'End a run at once.'),
    planRetry: route('GET', '/v1/runs/{id}/retry', RETRY, 'What a retry of a run would do.'),
    retry: route('POST', '/v1/runs/{id}/retry', RETRY, 'Go on from the failure of a run.'),
    signal: route('POST', '/v1/runs/{id}/signals/{name}', WITH_PAYLOAD, 'Send a signal to a run.'),
    query: route('POST', '/v1/runs/{id}/queries/{name}', WITH_PAYLOAD, 'Query a run.'),
  },
  pauses: {
    pause: route('POST', '/v1/activities/{name}/pause', OPERATION, 'Make its durable calls wait.'),
    resume: route('POST', '/v1/activities/{name}/resume', OPERATION, 'Let its durable calls go on.'),
    pausePlugin: route('POST', '/v1/plugins/{name}/pause', OPERATION, 'Pause all its activities.'),
    resumePlugin: route('POST', '/v1/plugins/{name}/resume', OPERATION, 'Resume all its activities.'),
  },
  schedules: {
    list: route('GET', '/v1/schedules', OPERATION, 'The schedules.'),
    ofActivity: route('GET', '/v1/activities/{name}/schedules', OPERATION, 'The schedules that start an activity.'),
    create: route('POST', '/v1/schedules', WITH_PAYLOAD, 'Create a schedule.'),
    show: route('GET', '/v1/schedules/{name}', OPERATION, 'A schedule, with its revision as the ETag.'),
    update: route('PATCH', '/v1/schedules/{name}', WITH_PAYLOAD, 'Change a schedule. It needs If-Match.'),
    delete: route('DELETE', '/v1/schedules/{name}', OPERATION, 'Delete a schedule.'),
    pause: route('POST', '/v1/schedules/{name}/pause', OPERATION, 'Stop starting runs.'),
    resume: route('POST', '/v1/schedules/{name}/resume', OPERATION, 'Start runs again.'),
    trigger: route('POST', '/v1/schedules/{name}/trigger', OPERATION, 'Start a run now.'),
  },
  flows: {
    list: route('GET', '/v1/flows', FLOW_LISTING, 'The flows, with their triggers.'),
    show: route('GET', '/v1/flows/{name}', FLOW_LISTING, 'A flow, with its graph.'),
    openApi: route('GET', '/v1/routes/openapi.json', { ...FLOW_LISTING, access: 'call' }, 'The active routes.'),
    bake: route('POST', '/v1/flows/bake', FLOW_OPERATION, "Work out and store the triggers' inputs."),
    activate: route('POST', '/v1/flows/activate', FLOW_OPERATION, 'Bake, then listen.'),
    resync: route('POST', '/v1/flows/resync', FLOW_OPERATION, 'Move the triggers that listen to the edited flow.'),
    deactivate: route('POST', '/v1/flows/deactivate', FLOW_OPERATION, 'Stop listening.'),
    fire: route(
      'POST',
      '/v1/flows/{name}/triggers/{trigger}/fire',
      { ...FLOW_OPERATION, takesPayload: true },
      'Run one trigger with an event.',
    ),
    send: route(
      'POST',
      '/v1/events/{name}',
      { ...FLOW_OPERATION, takesPayload: true },
      'Send an event to the run that waits for its key. A repeat with the same Idempotency-Key is no second event.',
    ),
    runPath: route('GET', '/v1/flow-runs/{id}', FLOW_OPERATION, "The steps of a flow's run."),
  },
};

export type Group = keyof typeof ROUTES;

export function allRoutes(): Route[] {
  return Object.values(ROUTES).flatMap((group): Route[] => Object.values(group));
}

export function pathOf<Path extends string>({ path }: Route<Path>, params?: Params<Path>): string {
  return path.replace(PARAM, (_match, name: ParamName<Path>) => encodeURIComponent(params![name]));
}

function route<Path extends string>(method: Route['method'], path: Path, rules: Rules, summary: string): Route<Path> {
  return { method, path, ...rules, summary };
}
