import { type ReactNode, useState } from 'react';
import type { ScheduleListing } from '../../../resources/schedules.ts';
import { path } from '../../api/address.ts';
import { request } from '../../api/http.ts';
import { useCommand } from '../../api/live.ts';
import { Form, TextField } from '../../parts/controls.tsx';
import { addressOf } from '../../parts/links.tsx';
import { navigate, useParameters } from '../../parts/location.ts';
import { SideBySide } from '../../parts/side-by-side.tsx';
import { Failed, Notice } from '../../parts/states.tsx';
import { announce } from '../../parts/toasts.tsx';
import { DraftFields } from './draft-fields.tsx';
import { changesTo, definitionOf, draftOf } from './draft.ts';

export function NewSchedule(): ReactNode {
  const { new: kind, target = '' } = useParameters();
  const [name, setName] = useState('');
  const [draft, setDraft] = useState(() => draftOf(kind === 'activity' ? { activity: target } : { workflow: target }));
  const [paused, setPaused] = useState(false);
  const create = useCommand(
    () => request('POST', '/v1/schedules', { body: JSON.stringify({ name, paused, ...definitionOf(draft) }) }),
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
  const changes = changesTo(draftOf(original), draft);
  const headers = { 'if-match': `"${original.revision}"` };
  const save = useCommand(
    () => request('PATCH', path`/v1/schedules/${name}`, { headers, body: JSON.stringify(definitionOf(changes)) }),
    () => show(name, 'Saved'),
  );
  const latest = save.error?.problem.latest as ScheduleListing | undefined;

  function startFrom(newer: ScheduleListing, kept: typeof changes): void {
    setOriginal(newer);
    setDraft({ ...draftOf(newer), ...kept });
    save.reset();
  }

  return (
    <div className="card editor">
      <Form onSubmit={save.mutate}>
        <DraftFields draft={draft} onChange={setDraft} error={save.error} />
        {latest ? (
          <Notice tone="bad" title="The schedule has changed since you opened it, so nothing was saved">
            <SideBySide
              heads={['On the host now', 'Yours']}
              left={definitionOf(draftOf(latest))}
              right={definitionOf(draft)}
            />
            <div className="wrapped">
              <button type="button" onClick={() => startFrom(latest, {})}>
                Discard my changes
              </button>
              <button type="button" onClick={() => startFrom(latest, changes)}>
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
