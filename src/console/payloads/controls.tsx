// The controls for single values. An empty one stands for a field that is left out.
import { type ReactNode, type SyntheticEvent, useState } from 'react';
import { writeExactly } from '../../common/exact-json.ts';
import { isNumeric } from '../../schema/decoding/values.ts';
import type { Secrecy } from './secrecy.ts';
import { plain, type Shape } from './shape.ts';
import { readTyped } from './values.ts';

export interface ValueProps {
  shape: Shape;
  secrecy: Secrecy;
  value: unknown;
  onChange: (value: unknown) => void;
  /** Within a union, where a value of the wrong type may be taken for another branch. */
  isInUnion?: boolean;
}

interface ControlProps extends ValueProps {
  attributes: { id: string; 'aria-describedby': string; 'aria-invalid': boolean; 'aria-required': boolean };
  /** It is empty, and stands for a stored secret. */
  isKept: boolean;
}

const KEPT = 'Kept as it is';
const NUMBERS: Record<string, string> = { integer: 'a whole number', number: 'a number' };
const PASSWORD = { type: 'password', autoComplete: 'new-password' };

export function Control(props: ControlProps): ReactNode {
  const { shape, value } = props;
  const choices = shape.type === 'boolean' ? (shape.choices ?? [true, false]) : shape.choices;
  if (choices && !shape.keywords['x-open-enum']) return <ChoiceControl {...props} choices={choices} />;
  // A browser turns every carriage return in a control into a line feed.
  const isText = value === undefined || (typeof value === 'string' && !value.includes('\r'));
  if (shape.type === 'string' && isText) return <TextControl {...props} />;
  if (shape.type === 'integer' || shape.type === 'number') return <NumberControl {...props} />;
  return <JsonControl {...props} />;
}

function ChoiceControl(props: ControlProps & { choices: unknown[] }): ReactNode {
  const { secrecy, value, onChange, attributes, choices, isKept } = props;
  const chosen = writeExactly(value);
  const offered = new Map([...choices, ...(chosen ? [value] : [])].map((choice) => [writeExactly(choice), choice]));
  return (
    <select
      {...attributes}
      className={secrecy.isSecret && chosen ? 'masked' : undefined}
      value={chosen}
      onChange={({ target }) => onChange(offered.get(target.value))}
    >
      <option value="">{isKept ? KEPT : 'Not set'}</option>
      {[...offered].map(([json, choice]) => (
        <option key={json} value={json}>
          {plain(choice)}
        </option>
      ))}
    </select>
  );
}

/** An `input` drops line breaks, so text has a `textarea`. A secret has a password field until it gets a line break. */
function TextControl(props: ControlProps): ReactNode {
  const { secrecy, value = '', onChange, attributes } = props as ControlProps & { value?: string };
  const [caret, setCaret] = useState<number>();
  const hasLines = value.includes('\n');
  const [hadLines, setHadLines] = useState(false);
  if (hasLines && !hadLines) setHadLines(true);
  const common = {
    ...attributes,
    value,
    spellCheck: false,
    placeholder: placeholderOf(props),
    onChange: ({ target }: { target: { value: string } }) => onChange(target.value || undefined),
  };

  function insertLines(event: SyntheticEvent<HTMLInputElement>, text: string): void {
    if (!/[\r\n]/.test(text)) return;
    event.preventDefault();
    const { selectionStart, selectionEnd } = event.currentTarget;
    const head = value.slice(0, selectionStart ?? undefined) + text.replace(/\r\n?/g, '\n');
    setCaret(head.length);
    onChange(head + value.slice(selectionEnd ?? value.length));
  }

  if (secrecy.isSecret && !hadLines) {
    return (
      <input
        {...common}
        {...PASSWORD}
        onPaste={(event) => insertLines(event, event.clipboardData.getData('text/plain'))}
        onDrop={(event) => insertLines(event, event.dataTransfer.getData('text/plain'))}
      />
    );
  }
  return (
    <textarea
      {...common}
      className={secrecy.isSecret && value ? 'text masked' : 'text'}
      rows={1}
      autoComplete="off"
      data-enter={hasLines ? undefined : 'submits'}
      ref={(element) => {
        if (!element || caret === undefined) return;
        element.focus();
        element.setSelectionRange(caret, caret);
        setCaret(undefined);
      }}
    />
  );
}

/** What is no number stays text, so that the host says what is wrong with it. In a union, the browser says so. */
function NumberControl(props: ControlProps): ReactNode {
  const { shape, secrecy, value, onChange, attributes, isInUnion } = props;
  const [typed, setTyped] = useState<{ text: string; value: unknown }>();
  const text = typed && writeExactly(typed.value, 2) === writeExactly(value, 2) ? typed.text : plain(value);
  const isWithheld = value === undefined && text.trim() !== '';

  function read(entered: string): unknown {
    const { value: number } = readTyped(entered);
    const isNumber = isNumeric(number);
    if (isInUnion)
      return isNumber && (shape.type === 'number' || Number.isInteger(Number(entered))) ? number : undefined;
    return isNumber ? number : entered || undefined;
  }

  return (
    <input
      {...attributes}
      {...(secrecy.isSecret ? PASSWORD : { type: 'text', autoComplete: 'off' })}
      ref={(element) => element?.setCustomValidity(isWithheld ? `This is not ${NUMBERS[shape.type!]}.` : '')}
      spellCheck={false}
      placeholder={placeholderOf(props)}
      value={text}
      onChange={({ target }) => {
        setTyped({ text: target.value, value: read(target.value) });
        onChange(read(target.value));
      }}
    />
  );
}

/** JSON needs no line breaks, so a password field can hold a value that has a secret in it. */
function JsonControl({ secrecy, value, onChange, attributes, isKept }: ControlProps): ReactNode {
  const [typed, setTyped] = useState<string>();
  const isMasked = secrecy.mayHoldSecrets;
  const Element = isMasked ? 'input' : 'textarea';
  return (
    <Element
      {...attributes}
      {...(isMasked ? PASSWORD : { rows: 2 })}
      spellCheck={false}
      placeholder={isKept ? KEPT : 'JSON'}
      value={typed ?? (isMasked ? writeExactly(value) : writeExactly(value, 2))}
      onBlur={({ target }) => target.validity.valid && setTyped(undefined)}
      onChange={({ target }) => {
        const { value: read, fault } =
          target.value.trim() === '' ? { value: undefined, fault: undefined } : readTyped(target.value);
        setTyped(target.value);
        // The parser's message quotes the text.
        target.setCustomValidity(fault === undefined ? '' : `This is not JSON${isMasked ? '.' : `: ${fault}`}`);
        if (fault === undefined) onChange(read);
      }}
    />
  );
}

function placeholderOf({ shape, isKept }: ControlProps): string {
  const { default: fallback, examples } = shape.keywords;
  return isKept ? KEPT : plain(fallback ?? examples?.[0]);
}
