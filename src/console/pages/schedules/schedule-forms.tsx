import { type ReactNode, useState } from 'react';
import { isMask, MASK } from '../../../resources/masks.ts';
import type { ScheduleListing } from '../../../resources/schedules.ts';
import { path } from '../../api/address.ts';
import { type ApiError, request } from '../../api/http.ts';
import { showAt, useCommand } from '../../api/live.ts';
import { usePostOnce } from '../../api/post-once.ts';
import { Form, TextField } from '../../parts/controls.tsx';
import { addressOf } from '../../parts/links.tsx';
import { navigate, useParameters } from '../../parts/location.ts';
import { SideBySide } from '../../parts/side-by-side.tsx';
import { Failed, Notice } from '../../parts/states.tsx';
import { announce } from '../../parts/toasts.tsx';
import { isSame } from '../../payloads/merge.ts';
import { Secrecy } from '../../payloads/secrecy.ts';
import { DraftFields, useTarget } from './draft-fields.tsx';
import { changesTo, definitionOf, type Draft, draftOf, rebased } from './draft.ts';

export function NewSchedule(): ReactNode {
  const { new: kind, target = '' } = useParameters();
  const [name, setName] = useState('');
  const [draft, setDraft] = useState(() => draftOf(kind === 'activity' ? { activity: target } : { workflow: target }));
  const [paused, setPaused] = useState(false);
  const post = usePostOnce();
  const create = useCommand(
    () => post('/v1/schedules', { body: JSON.stringify({ name, paused, ...definitionOf(draft) }) }),
    () => show(name, 'Created'),
  );
  return (
    <div className="card editor">
      <Form onSubmit={create.mutate}>
        <TextField label="Name" required value={name} onChange={setName} />
        <DraftFields draft={draft} onChange={setDraft} error={create.error} />
        <label className="wrapped">
          <input type="checkbox" checked={paused} onChange={({ target: box }) => setPaused(box.checked)} /> Create it
          paused
        </label>
        <Failed error={create.error} />
        <Buttons back="/schedules" label="Create" isDisabled={create.isPending} />
      </Form>
    </div>
  );
}

/** An edit names the revision that it began from. A later one is taken up only when the operator has seen it. */
export function ScheduleEditor({ schedule }: { schedule: ScheduleListing }): ReactNode {
  const { name } = schedule;
  const [original, setOriginal] = useState(schedule);
  const [draft, setDraft] = useState(() => draftOf(schedule));
  const { schema } = useTarget(draft.target);
  const base = draftOf(original);
  const changes = changesTo(base, draft);
  const onTopOf = (newer: ScheduleListing): Draft => rebased(base, draft, draftOf(newer), schema);
  const save = useCommand(update, () => show(name, 'Saved'));
  const latest = latestIn(save.error);
  const losesInput = latest && changes.input !== undefined && !isSame(onTopOf(latest).target, draft.target);

  /** A schedule that has all the changes already, as after a save whose answer was lost, is no conflict. */
  async function update(): Promise<void> {
    const options = { headers: { 'if-match': `"${original.revision}"` }, body: JSON.stringify(definitionOf(changes)) };
    const address = path`/v1/schedules/${name}`;
    const saved = await request('PATCH', address, options).catch((error: ApiError) => {
      const newer = latestIn(error);
      const isSaved =
        newer && isSame(draftOf(newer).target, draft.target) && isSame(changesTo(draftOf(newer), onTopOf(newer)), {});
      return isSaved ? newer : Promise.reject(error);
    });
    showAt(address, saved);
  }

  function startFrom(newer: ScheduleListing, next: Draft): void {
    setOriginal(newer);
    setDraft(next);
    save.reset();
  }

  function masked(): unknown {
    const definition = definitionOf(draft);
    const secrecy = Secrecy.of(schema, definition.input, changes.target ? undefined : original.input);
    return {
      ...definition,
      input: secrecy.masked(definition.input, (secret) => (isMask(secret) ? MASK : `${MASK} (new)`)),
    };
  }

  return (
    <div className="card editor">
      <Form onSubmit={save.mutate}>
        <DraftFields key={original.revision} draft={draft} original={base} onChange={setDraft} error={save.error} />
        {latest ? (
          <Notice tone="bad" title="The schedule has changed since you opened it, so nothing was saved">
            <SideBySide heads={['On the host now', 'Yours']} left={definitionOf(draftOf(latest))} right={masked()} />
            {losesInput && (
              <p>It no longer starts {draft.target.name}, so your changes to the input do not carry over.</p>
            )}
            <div className="wrapped">
              <button type="button" onClick={() => startFrom(latest, draftOf(latest))}>
                Discard my changes
              </button>
              <button type="button" onClick={() => startFrom(latest, onTopOf(latest))}>
                Put my changes on top, to review
              </button>
            </div>
          </Notice>
        ) : (
          <Failed error={save.error} />
        )}
        <Buttons
          back={addressOf('schedules', name)}
          label="Save"
          isDisabled={save.isPending || !!latest || Object.keys(changes).length === 0}
        />
      </Form>
    </div>
  );
}

function latestIn(error: ApiError | null): ScheduleListing | undefined {
  return error?.problem.latest as ScheduleListing | undefined;
}

function Buttons({ back, label, isDisabled }: { back: string; label: string; isDisabled: boolean }): ReactNode {
  return (
    <div className="form-foot">
      <a className="button" href={back}>
        Go back
      </a>
      <button type="submit" className="primary" disabled={isDisabled}>
        {label}
      </button>
    </div>
  );
}

function show(name: string, verb: string): void {
  announce(`${verb} ${name}`);
  navigate(addressOf('schedules', name), { replace: true });
}
