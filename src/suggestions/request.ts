// The main thread's part of a suggestion: it gathers the counts, and what a helper thread needs to work on them.
import { refuse } from '../common/failure.ts';
import { HelperDeadline, helperFor } from '../common/helper-threads.ts';
import { redact } from '../common/masking.ts';
import { jsonInTurns, mapInTurns, textsOf } from '../common/turns.ts';
import type { Registry } from '../host/registry.ts';
import type { HostContext, RunningPlugin } from '../host/running-plugin.ts';
import { activityStats } from '../operations/observations.ts';
import type { Suggestion } from '../resources/suggestions.ts';
import type * as Thread from './suggest.ts';

const inThread = helperFor<typeof Thread>(new URL('./suggest.js', import.meta.url));

/** `name` is that of an activity, or else of a plugin. */
export async function suggestionFor(
  { registry, metrics, settings }: Pick<HostContext, 'metrics' | 'settings'> & { registry: Registry },
  name: string,
): Promise<Suggestion> {
  const declaration = registry.find(name) ?? registry.workflows.get(name);
  const entry = registry.entries.find((each) =>
    declaration ? each.running === declaration.plugin : each.name === name,
  );
  if (!entry) return refuse('not-found', `this host has no activity or plugin named ${JSON.stringify(name)}`);
  const { running, folder } = entry;
  if (!running) return refuse('not-found', `the plugin "${name}" is refused, so it has had no calls`);

  const names = (declaration ? [declaration.activity] : running.declared).map((activity) => activity.name);
  const counted = await mapInTurns(
    names.filter((activity) => metrics.activities.has(activity)),
    (activity) => activityStats(metrics, activity).mismatches.map((count) => ({ ...count, activity })),
  );
  const counts = counted.flat();
  const about = { plugin: entry.name, folder };
  if (counts.length === 0) return { ...about, actions: [], patch: [], notes: [] };

  const { file, prefix, uses } = running.descriptor;
  try {
    const change = await inThread('suggestions', 'suggest', {
      counts,
      dir: settings.dir,
      contractsDir: settings.contractsDir,
      plugin: { name: entry.name, folder },
      file,
      prefix,
      uses,
      ...(uses !== undefined && {
        config: running.config.values,
        memo: await jsonInTurns(running.learned?.memo ?? {}),
      }),
      tools: uses === 'mcp' ? await toolsOf(running) : undefined,
      activities: uses === undefined ? await textsOf(running.declared) : [],
      learned: running.learned?.activities.map((activity) => activity.name) ?? [],
    });
    return { ...about, ...change };
  } catch (error) {
    if (error instanceof HelperDeadline) refuse('conflict', `${error.message}; ask for one activity at a time`);
    const reason = redact((error as Error).message, running.config.secrets);
    return refuse('conflict', `the source of the contracts of "${entry.name}" cannot be read: ${reason}`);
  }
}

/** Only the gateway's own thread has a session with the server. */
async function toolsOf(plugin: RunningPlugin): Promise<string> {
  const timeoutMs = plugin.descriptor.bounds.startTimeoutMs;
  const { described, failure } = await plugin.inspect({ timeoutMs, handler: 'tools' });
  if (failure) throw new Error(failure.message);
  return described!;
}
