import { type ReactNode, useState } from 'react';
import type { ActivityListing } from '../../../resources/listings.ts';
import type { Schema } from '../../../schema/contract.ts';
import { path } from '../../api/address.ts';
import { useActivities, useWorkflows } from '../../api/catalog.ts';
import type { ApiError } from '../../api/http.ts';
import { readJson } from '../../api/json.ts';
import { useLive } from '../../api/live.ts';
import { Switch, TextField } from '../../parts/controls.tsx';
import { PayloadEditor } from '../../payloads/payload-editor.tsx';
import { type Draft, TARGET_KINDS, TIMING_KINDS } from './draft.ts';

const TIME_ZONES = ['UTC', ...Intl.supportedValuesOf('timeZone').filter((zone) => zone !== 'UTC')];

interface Target {
  /** The names of all targets of its kind. */
  names: string[];
  schema: Schema | undefined;
  isLoading: boolean;
}

export function useTarget({ kind, name }: Draft['target']): Target {
  const workflows = useWorkflows();
  const activities = useActivities();
  const isWorkflow = kind === 'Workflow';
  const listed = isWorkflow ? workflows.data?.workflows : activities.data?.activities;
  const names = listed?.map((each) => each.name) ?? [];
  const address = names.includes(name) ? path`/v1/${isWorkflow ? 'workflows' : 'activities'}/${name}` : undefined;
  const detail = useLive<Pick<ActivityListing, 'input'>>(address, { isFinal: () => true });
  const awaited = address ? detail : isWorkflow ? workflows : activities;
  return { names, schema: detail.data?.input, isLoading: !awaited.data && !awaited.error };
}

interface DraftFieldsProps {
  draft: Draft;
  /** The schedule that the draft is an edit of. */
  original?: Draft;
  onChange: (draft: Draft) => void;
  error: ApiError | null;
}

export function DraftFields({ draft, original, onChange, error }: DraftFieldsProps): ReactNode {
  const { target, input, timing } = draft;
  const { names, schema, isLoading } = useTarget(target);
  const isOriginal = original !== undefined && keyOf(original.target) === keyOf(target);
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
          stored={isOriginal ? readJson(original.input).value : undefined}
          label="Input"
          schema={schema}
          text={input}
          error={error}
          onChange={(text) => onChange({ ...draft, input: text })}
        />
      )}
      <TimingFields timing={timing} onChange={(changes) => onChange({ ...draft, timing: { ...timing, ...changes } })} />
    </>
  );
}

function keyOf({ kind, name }: Draft['target']): string {
  return `${kind}/${name}`;
}

function TimingFields(props: {
  timing: Draft['timing'];
  onChange: (changes: Partial<Draft['timing']>) => void;
}): ReactNode {
  const { timing, onChange } = props;
  const field = (
    key: Exclude<keyof Draft['timing'], 'kind'>,
  ): { required: true; value: string; onChange: (text: string) => void } => ({
    required: true,
    value: timing[key],
    onChange: (text) => onChange({ [key]: text }),
  });
  return (
    <>
      <div className="spread">
        <h2>When</h2>
        <Switch label="When" choices={TIMING_KINDS} value={timing.kind} onChange={(kind) => onChange({ kind })} />
      </div>
      {timing.kind === 'Cron' && (
        <>
          <TextField
            label="Cron expressions"
            isMultiline
            placeholder="30 9 * * MON-FRI"
            hint="One on each line."
            {...field('cron')}
          />
          <TextField label="Time zone" suggestions={TIME_ZONES} {...field('timezone')} />
        </>
      )}
      {timing.kind === 'Interval' && (
        <TextField label="Every" placeholder="1h" hint="A time with its unit, such as 90s or 1h." {...field('every')} />
      )}
      {timing.kind === 'Once' && (
        <TextField label="At" placeholder="2030-01-31T09:30:00Z" hint="A moment with its offset." {...field('at')} />
      )}
    </>
  );
}
