// The controls for single values. An empty one stands for a field that is left out.
import { type ReactNode, useState } from 'react';
import { indented, readJson } from '../api/json.ts';
import type { Shape } from './shape.ts';
import { jsonTypeOf } from './values.ts';
import { plain } from './wording.ts';

export interface ValueProps {
  shape: Shape;
  value: unknown;
  onChange: (value: unknown) => void;
}

interface ControlProps extends ValueProps {
  attributes: { id: string; 'aria-describedby': string; 'aria-invalid': boolean; 'aria-required': boolean };
}

export function Control(props: ControlProps): ReactNode {
  const { shape, value } = props;
  const choices = shape.type === 'boolean' ? (shape.choices ?? [true, false]) : shape.choices;
  if (choices && !shape.keywords['x-open-enum']) return <ChoiceControl {...props} choices={choices} />;
  // A line of text cannot hold a line break.
  const isLine = value === undefined || (typeof value === 'string' && !/[\r\n]/.test(value));
  if (shape.type === 'string' && isLine) return <LineControl {...props} read={(text) => text} />;
  if (shape.type === 'integer' || shape.type === 'number') return <LineControl {...props} read={numberIn} />;
  return <JsonControl {...props} />;
}

function ChoiceControl({ value, onChange, attributes, choices }: ControlProps & { choices: unknown[] }): ReactNode {
  const chosen = JSON.stringify(value) ?? '';
  const offered = new Map([...choices, ...(chosen ? [value] : [])].map((choice) => [JSON.stringify(choice), choice]));
  return (
    <select {...attributes} value={chosen} onChange={({ target }) => onChange(offered.get(target.value))}>
      <option value="">Not set</option>
      {[...offered].map(([json, choice]) => (
        <option key={json} value={json}>
          {plain(choice)}
        </option>
      ))}
    </select>
  );
}

function LineControl({
  shape,
  value,
  onChange,
  attributes,
  read,
}: ControlProps & { read: (text: string) => unknown }): ReactNode {
  const { default: fallback, examples } = shape.keywords;
  return (
    <input
      {...attributes}
      type={shape.isSecret ? 'password' : 'text'}
      autoComplete={shape.isSecret ? 'new-password' : 'off'}
      spellCheck={false}
      placeholder={plain(fallback ?? (examples as unknown[] | undefined)?.[0])}
      value={plain(value)}
      onChange={({ target }) => onChange(target.value === '' ? undefined : read(target.value))}
    />
  );
}

/** What is no number stays text, so that the host says what is wrong with it. */
function numberIn(text: string): unknown {
  const { value } = readJson(text);
  return jsonTypeOf(value) === 'number' ? value : text;
}

function JsonControl({ value, onChange, attributes }: ControlProps): ReactNode {
  const [typed, setTyped] = useState<string>();
  return (
    <textarea
      {...attributes}
      rows={2}
      spellCheck={false}
      placeholder="JSON"
      value={typed ?? indented(value)}
      onBlur={({ target }) => target.validity.valid && setTyped(undefined)}
      onChange={({ target }) => {
        const { value: read, fault } =
          target.value.trim() === '' ? { value: undefined, fault: undefined } : readJson(target.value);
        setTyped(target.value);
        target.setCustomValidity(fault === undefined ? '' : `This is not JSON: ${fault}`);
        if (fault === undefined) onChange(read);
      }}
    />
  );
}
