// Has the store keep each file for the runs that name it. A sweep reads only open runs, and most are over before one comes.
import type { Payload } from '@temporalio/common';
import type { FileStore, Holder } from '../../store/files.ts';
import type { RunWrapper } from '../sdk-internals.ts';
import { endsRun } from './commands.ts';

/** Looks at the payloads at any depth of one of Temporal's messages, which must not be sealed. */
export function noticeIn(files: FileStore, message: unknown, holder: Holder): void {
  if (typeof message !== 'object' || message === null || message instanceof Uint8Array) return;
  const { data, metadata } = message as Payload;
  if (data instanceof Uint8Array) files.notice(data, holder, metadata?.messageType !== undefined);
  else for (const member of Object.values(message)) noticeIn(files, member, holder);
}

/** It must wrap the `Outbox`, in order to see the references that a run sends. */
export function noticingFiles(files: FileStore): RunWrapper {
  return ({ workflowId, parent }, activate) => {
    const holder: Holder = { kind: 'workflow', id: workflowId };
    return async (activation) => {
      noticeIn(files, activation.jobs, holder);
      const completion = await activate(activation);
      const commands = (!activation.isReplaying && completion.successful?.commands) || [];
      noticeIn(files, commands, holder);
      // The parent's code is given the payload, and not the reference that its history holds.
      if (parent) noticeIn(files, commands.filter(endsRun), { kind: 'workflow', id: parent.workflowId });
      return completion;
    };
  };
}
