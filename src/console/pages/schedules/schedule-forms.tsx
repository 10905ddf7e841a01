import { type ReactNode, useState } from 'react';
import { writeExactly } from '../../../common/exact-json.ts';
import { MASK } from '../../../common/masking.ts';
import type { ActivityListing } from '../../../resources/listings.ts';
import { ROUTES } from '../../../resources/routes.ts';
import { isMask, type ScheduleListing } from '../../../resources/schedules.ts';
import type { Schema } from '../../../schema/contract.ts';
import {
  type ApiError,
  endpoint,
  request,
  showAt,
  useActivities,
  useCommand,
  useLive,
  usePostOnce,
  useWorkflows,
} from '../../api.ts';
import { SideBySide } from '../../parts/code.tsx';
import { Form, Switch, TextField } from '../../parts/controls.tsx';
import { announce } from '../../parts/dialogs.tsx';
import { addressOf, navigate, useParameters } from '../../parts/links.tsx';
import { Failed, Notice } from '../../parts/states.tsx';
import { PayloadEditor } from '../../payloads/payload-editor.tsx';
import { masked } from '../../payloads/secrecy.ts';
import { isSame, readTyped } from '../../payloads/values.ts';
import { changesTo, definitionOf, type Draft, draftOf, rebased, TARGET_KINDS, TIMING_KINDS } from './draft.ts';

const TIME_ZONES = ['UTC', ...Intl.supportedValuesOf('timeZone').filter((zone) => zone !== 'UTC')];

const TIMING_FIELDS = {
  Cron: [
    {
      key: 'cron',
      label: 'Cron expressions',
      isMultiline: true,
      placeholder: '30 9 * * MON-FRI',
      hint: "One on each line. L is a month's last day.",
    },
    { key: 'timezone', label: 'Time zone', suggestions: TIME_ZONES },
  ],
  Interval: [{ key: 'every', label: 'Every', placeholder: '1h', hint: 'A time with its unit, such as 90s or 1h.' }],
  Once: [{ key: 'at', label: 'At', placeholder: '2030-01-31T09:30:00Z', hint: 'A moment with its offset.' }],
} as const;

export function NewSchedule(): ReactNode {
  const { new: kind, target = '' } = useParameters();
  const [name, setName] = useState('');
  const [draft, setDraft] = useState(() => draftOf(kind === 'activity' ? { activity: target } : { workflow: target }));
  const [paused, setPaused] = useState(false);
  const post = usePostOnce();
  const create = useCommand(
    () => post(endpoint(ROUTES.schedules.create), { body: writeExactly({ name, paused, ...definitionOf(draft) }) }),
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
    const options = { headers: { 'if-match': `"${original.revision}"` }, body: writeExactly(definitionOf(changes)) };
    const target = endpoint(ROUTES.schedules.update, { name });
    const saved = await request(target, options).catch((error: ApiError) => {
      const newer = latestIn(error);
      const isSaved =
        newer && isSame(draftOf(newer).target, draft.target) && isSame(changesTo(draftOf(newer), onTopOf(newer)), {});
      return isSaved ? newer : Promise.reject(error);
    });
    showAt(target, saved);
  }

  function startFrom(newer: ScheduleListing, next: Draft): void {
    setOriginal(newer);
    setDraft(next);
    save.reset();
  }

  function maskedDefinition(): unknown {
    const definition = definitionOf(draft);
    const stored = changes.target ? undefined : original.input;
    const mask = (secret: unknown): string => (isMask(secret) ? MASK : `${MASK} (new)`);
    return { ...definition, input: masked(schema, definition.input, stored, mask) };
  }

  return (
    <div className="card editor">
      <Form onSubmit={save.mutate}>
        <DraftFields key={original.revision} draft={draft} original={base} onChange={setDraft} error={save.error} />
        {latest ? (
          <Notice tone="bad" title="The schedule has changed since you opened it, so nothing was saved">
            <SideBySide
              heads={['On the host now', 'Yours']}
              left={definitionOf(draftOf(latest))}
              right={maskedDefinition()}
            />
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
    <div className="form-foot wrapped">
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

interface Target {
  /** The names of all targets of its kind. */
  names: string[];
  schema: Schema | undefined;
  isLoading: boolean;
}

function useTarget({ kind, name }: Draft['target']): Target {
  const workflows = useWorkflows();
  const activities = useActivities();
  const isWorkflow = kind === 'Workflow';
  const listed = isWorkflow ? workflows.data?.workflows : activities.data?.activities;
  const names = listed?.map((each) => each.name) ?? [];
  const route = isWorkflow ? ROUTES.runs.workflow : ROUTES.host.activity;
  const target = names.includes(name) ? endpoint(route, { name }) : undefined;
  const detail = useLive<Pick<ActivityListing, 'input'>>(target, { isFinal: () => true });
  const awaited = target ? detail : isWorkflow ? workflows : activities;
  return { names, schema: detail.data?.input, isLoading: !awaited.data && !awaited.error };
}

interface DraftFieldsProps {
  draft: Draft;
  /** The schedule that the draft is an edit of. */
  original?: Draft;
  onChange: (draft: Draft) => void;
  error: ApiError | null;
}

function DraftFields({ draft, original, onChange, error }: DraftFieldsProps): ReactNode {
  const { target, input, timing } = draft;
  const { names, schema, isLoading } = useTarget(target);
  const isOriginal = original !== undefined && keyOf(original.target) === keyOf(target);
  const retime = (changes: Partial<Draft['timing']>): void => onChange({ ...draft, timing: { ...timing, ...changes } });
  const [setAside] = useState(() => new Map(original && [[keyOf(original.target), original.input]]));

  /**
   * Another target would hide the fields that it lacks and show the secrets that it does not mark, so an input stays
   * with its target. One that was typed while no target was named goes to the next.
   */
  function retarget(next: Draft['target']): void {
    const belongs = isOriginal || isLoading || names.includes(target.name);
    if (belongs) setAside.set(keyOf(target), input);
    onChange({ ...draft, target: next, input: setAside.get(keyOf(next)) ?? (belongs ? '{}' : input) });
  }

  return (
    <>
      <div className="spread">
        <h2>What it starts</h2>
        <Switch
          label="What it starts"
          choices={TARGET_KINDS}
          value={target.kind}
          onChange={(kind) => kind !== target.kind && retarget({ kind, name: '' })}
        />
      </div>
      <TextField
        label={target.kind}
        required
        suggestions={names}
        value={target.name}
        onChange={(name) => retarget({ ...target, name })}
      />
      {isLoading ? (
        <div className="loading" role="status" aria-label="Loading" />
      ) : (
        <PayloadEditor
          key={keyOf(target)}
          stored={isOriginal ? readTyped(original.input).value : undefined}
          label="Input"
          schema={schema}
          text={input}
          error={error}
          onChange={(text) => onChange({ ...draft, input: text })}
        />
      )}
      <div className="spread">
        <h2>When</h2>
        <Switch label="When" choices={TIMING_KINDS} value={timing.kind} onChange={(kind) => retime({ kind })} />
      </div>
      {TIMING_FIELDS[timing.kind].map(({ key, ...field }) => (
        <TextField key={key} {...field} required value={timing[key]} onChange={(text) => retime({ [key]: text })} />
      ))}
    </>
  );
}

function keyOf({ kind, name }: Draft['target']): string {
  return `${kind}/${name}`;
}
