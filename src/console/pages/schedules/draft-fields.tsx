import type { ReactNode } from 'react';
import type { ActivityListing } from '../../../resources/listings.ts';
import { path } from '../../api/address.ts';
import { useActivities, useWorkflows } from '../../api/catalog.ts';
import type { ApiError } from '../../api/http.ts';
import { useLive } from '../../api/live.ts';
import { Switch, TextField } from '../../parts/controls.tsx';
import { PayloadEditor } from '../../payloads/payload-editor.tsx';
import { type Draft, TARGET_KINDS, TIMING_KINDS } from './draft.ts';

const TIME_ZONES = ['UTC', ...Intl.supportedValuesOf('timeZone').filter((zone) => zone !== 'UTC')];

interface DraftFieldsProps {
  draft: Draft;
  onChange: (draft: Draft) => void;
  error: ApiError | null;
}

export function DraftFields({ draft, onChange, error }: DraftFieldsProps): ReactNode {
  const { target, input, timing } = draft;
  const workflows = useWorkflows().data?.workflows;
  const activities = useActivities().data?.activities;
  const isWorkflow = target.kind === 'Workflow';
  const names = (isWorkflow ? workflows : activities)?.map(({ name }) => name) ?? [];
  const address = names.includes(target.name)
    ? path`/v1/${isWorkflow ? 'workflows' : 'activities'}/${target.name}`
    : undefined;
  const schema = useLive<Pick<ActivityListing, 'input'>>(address, { isFinal: () => true }).data?.input;
  return (
    <>
      <div className="spread">
        <h2>What it starts</h2>
        <Switch
          label="What it starts"
          choices={TARGET_KINDS}
          value={target.kind}
          onChange={(kind) => onChange({ ...draft, target: { kind, name: '' } })}
        />
      </div>
      <TextField
        label={target.kind}
        required
        suggestions={names}
        value={target.name}
        onChange={(name) => onChange({ ...draft, target: { ...target, name } })}
      />
      <PayloadEditor
        label="Input"
        schema={schema}
        text={input}
        error={error}
        onChange={(text) => onChange({ ...draft, input: text })}
      />
      <TimingFields timing={timing} onChange={(changes) => onChange({ ...draft, timing: { ...timing, ...changes } })} />
    </>
  );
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
