// Whether this process can be debugged, and is. Like the inspector itself, that is one fact for the whole process.

/** What a call gets in place of its time-out while a debugger is attached. */
export const DEBUG_TIMEOUT_MS = 24 * 60 * 60 * 1000;

/** Written by `plugins/threads/debug-agent.ts` alone, but for `threads`. */
export const debugging = {
  /** Where the processes of a host under `riser dev --inspect` offer their threads. */
  agentUrl: undefined as string | undefined,
  /** While it is, no deadline passes and no thread counts as frozen. */
  isAttached: false,
  /** The ids of the threads that run plugins. */
  threads: new Set<number>(),
};
