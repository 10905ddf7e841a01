import { type ReactNode, useId, useState } from 'react';
import type { Schema } from '../../schema/contract.ts';
import { valueAt } from '../../schema/pointer.ts';
import type { Violation } from '../../schema/violation.ts';
import type { ApiError } from '../api/http.ts';
import { indented, readJson } from '../api/json.ts';
import { Switch } from '../parts/controls.tsx';
import { SchemaForm, Violations } from './schema-form.tsx';
import { Shape } from './shape.ts';
import { startOf } from './values.ts';

/** The text of a payload that nobody has filled in yet. */
export function blankPayload(schema: Schema | undefined): string {
  return indented(startOf(new Shape(schema)) ?? {});
}

interface PayloadEditorProps {
  label: string;
  schema: Schema | undefined;
  /** JSON text. It is what gets sent, so no digit is lost on the way. */
  text: string;
  onChange: (text: string) => void;
  /** Its violations are shown at their fields. */
  error?: ApiError | null;
}

/** A form made from a schema, and the same payload as JSON. */
export function PayloadEditor({ label, schema, text, onChange, error }: PayloadEditorProps): ReactNode {
  const id = useId();
  const [view, setView] = useState<'Form' | 'JSON'>('Form');
  const { value, fault } = readJson(text);
  const violations = useStandingViolations(error, value);
  const isForm = view === 'Form' && schema !== undefined && fault === undefined;
  return (
    <div className="stack">
      <div className="spread">
        <h2 id={id}>{label}</h2>
        {schema !== undefined && (
          <Switch
            label={`${label} as`}
            choices={['Form', 'JSON']}
            value={isForm ? 'Form' : 'JSON'}
            onChange={setView}
          />
        )}
      </div>
      {isForm ? (
        <Violations value={violations}>
          <SchemaForm
            shape={new Shape(schema)}
            value={value ?? undefined}
            onChange={(changed) => onChange(indented(changed ?? null))}
          />
        </Violations>
      ) : (
        <div className="field">
          <textarea
            ref={(element) => element?.setCustomValidity(fault ?? '')}
            aria-labelledby={id}
            aria-invalid={fault !== undefined}
            rows={8}
            spellCheck={false}
            value={text}
            onChange={({ target }) => onChange(target.value)}
          />
          {fault && <small className="alarming">This is not JSON: {fault}</small>}
        </div>
      )}
    </div>
  );
}

/** The violations whose fields have not been edited since the host refused them. */
function useStandingViolations(error: PayloadEditorProps['error'], value: unknown): Violation[] {
  const [refused, setRefused] = useState({ error, value });
  if (refused.error !== error) setRefused({ error, value });
  const isUnchanged = ({ path }: Violation): boolean =>
    indented(valueAt(value, path)) === indented(valueAt(refused.value, path));
  return error?.problem.violations?.filter(isUnchanged) ?? [];
}
