import type { CallError } from '../envelope/call-error.ts';
import type { OpenSpan } from '../host/telemetry/tracer.ts';
import type { RunHandle, Watcher } from './handle.ts';

/**
 * Ends a span with its run. This host sees the end of a recorded run only while it waits for it, so that span ends when
 * the waiting does or, if nobody waits, once the run has started. A failure's message may quote a value, and stays out.
 */
export function tracedRun(run: RunHandle, span: OpenSpan, isRecorded: boolean): RunHandle {
  let isOpen = true;
  let isWatched = false;
  const end: OpenSpan['end'] = (failure) => {
    if (isOpen) span.end(failure);
    isOpen = false;
  };
  const fail = ({ code = 'internal' }: Partial<CallError>): void => end({ code });
  const watch = (watcher?: Watcher): void => {
    isWatched = true;
    run.watch({
      onEnd(ending) {
        const { stop } = ending;
        end(stop && { code: stop.kind, message: stop.step && `at the step ${stop.step}` });
        watcher?.onEnd(ending);
      },
      onLost(error) {
        fail(error);
        watcher?.onLost(error);
      },
    });
  };

  if (!isRecorded) watch();
  run.started.then(() => isWatched || end(), fail);
  return { id: run.id, started: run.started, watch, leave: (cancel) => run.leave(cancel) };
}
