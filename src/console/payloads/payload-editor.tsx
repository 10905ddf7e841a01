import { type ReactNode, useId, useState } from 'react';
import { writeExactly } from '../../common/exact-json.ts';
import { valueAt } from '../../common/pointer.ts';
import { isMask } from '../../resources/schedules.ts';
import type { Schema, Violation } from '../../schema/contract.ts';
import type { ApiError } from '../api.ts';
import { Switch } from '../parts/controls.tsx';
import { IsStored, SchemaForm, Violations } from './schema-form.tsx';
import { maskPointers, Secrecy } from './secrecy.ts';
import { Shape } from './shape.ts';
import { readTyped, startOf } from './values.ts';

/** The text of a payload that nobody has filled in yet. */
export function blankPayload(schema: Schema | undefined): string {
  const shape = Shape.of(schema);
  const isSingleValue = shape.node.typed || shape.types.length > 0 || shape.branches.length > 0 || shape.choices;
  return writeExactly(startOf(shape) ?? (isSingleValue && !shape.types.includes('object') ? null : {}), 2);
}

interface PayloadEditorProps {
  label: string;
  schema: Schema | undefined;
  /** JSON text. It is what gets sent, so no digit is lost on the way. */
  text: string;
  onChange: (text: string) => void;
  /** The payload that this one is an edit of, as the host shows it. */
  stored?: unknown;
  /** Its violations are shown at their fields. */
  error?: ApiError | null;
}

/** A form made from a schema, and the same payload as JSON. */
export function PayloadEditor({ label, schema, text, onChange, stored, error }: PayloadEditorProps): ReactNode {
  const id = useId();
  const [view, setView] = useState<'Form' | 'JSON'>('Form');
  const { value, fault } = readTyped(text);
  const violations = useStandingViolations(error, value);
  const complaint = fault === undefined ? editedMaskIn(value, stored) : `This is not JSON: ${fault}`;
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
          <IsStored value={stored !== undefined}>
            <SchemaForm
              shape={Shape.of(schema)}
              secrecy={Secrecy.of(schema, value, stored)}
              value={value ?? undefined}
              onChange={(changed) => onChange(writeExactly(changed ?? null, 2))}
            />
          </IsStored>
        </Violations>
      ) : (
        <div className="field">
          <textarea
            ref={(element) => element?.setCustomValidity(complaint ?? '')}
            aria-labelledby={id}
            aria-invalid={complaint !== undefined}
            rows={8}
            spellCheck={false}
            value={text}
            onChange={({ target }) => onChange(target.value)}
          />
          {complaint && <small className="alarming">{complaint}</small>}
        </div>
      )}
    </div>
  );
}

/** Text that is typed into a mask would become the secret, asterisks and all. */
function editedMaskIn(value: unknown, stored: unknown): string | undefined {
  const edited = maskPointers(stored).find((pointer) => {
    const text = valueAt(value, pointer);
    return typeof text === 'string' && text.includes('**') && !isMask(text);
  });
  if (edited === undefined) return undefined;
  return `${edited || 'The input'} holds part of its mask. Replace the mask whole, or type the secret in the form.`;
}

/** The violations whose fields have not been edited since the host refused them. */
function useStandingViolations(error: PayloadEditorProps['error'], value: unknown): Violation[] {
  const [refused, setRefused] = useState({ error, value });
  if (refused.error !== error) setRefused({ error, value });
  const isUnchanged = ({ path }: Violation): boolean =>
    writeExactly(valueAt(value, path), 2) === writeExactly(valueAt(refused.value, path), 2);
  return error?.problem.violations?.filter(isUnchanged) ?? [];
}
