import { Search } from 'lucide-react';
import { type InputHTMLAttributes, type KeyboardEvent, type MouseEvent, type ReactNode, useId, useRef } from 'react';
import { setParameters, useParameters } from './links.tsx';

/** The usual longest time between the clicks of a double click. */
const DOUBLE_PRESS_MS = 500;

interface FilterProps {
  /** The parameter of the address that holds its value. */
  parameter: string;
  label: string;
}

export function SearchFilter({ parameter, label }: FilterProps): ReactNode {
  return (
    <div className="search">
      <Search />
      <input
        type="search"
        aria-label={label}
        placeholder={label}
        spellCheck={false}
        value={useParameters()[parameter] ?? ''}
        onChange={({ target }) => setParameters({ [parameter]: target.value, page: undefined })}
      />
    </div>
  );
}

/** `any` names the choice of none. */
export function ChoiceFilter(props: FilterProps & { any: string; choices: readonly string[] }): ReactNode {
  const { parameter, label, any, choices } = props;
  const value = useParameters()[parameter] ?? '';
  const offered = value === '' || choices.includes(value) ? choices : [...choices, value];
  return (
    <select
      aria-label={label}
      value={value}
      onChange={({ target }) => setParameters({ [parameter]: target.value, page: undefined })}
    >
      <option value="">{any}</option>
      {offered.map((choice) => (
        <option key={choice}>{choice}</option>
      ))}
    </select>
  );
}

interface SwitchProps<Choice> {
  label: string;
  choices: readonly Choice[];
  value: Choice;
  onChange: (choice: Choice) => void;
}

/** One of a few choices, side by side. */
export function Switch<Choice extends string>({ label, choices, value, onChange }: SwitchProps<Choice>): ReactNode {
  return (
    <div className="switch" role="group" aria-label={label}>
      {choices.map((choice) => (
        <button key={choice} type="button" aria-pressed={choice === value} onClick={() => onChange(choice)}>
          {choice}
        </button>
      ))}
    </div>
  );
}

interface TextFieldProps extends Omit<InputHTMLAttributes<HTMLElement>, 'onChange'> {
  label: string;
  onChange: (value: string) => void;
  hint?: ReactNode;
  /** Offered while typing. */
  suggestions?: readonly string[];
  isMultiline?: boolean;
}

export function TextField({ label, hint, onChange, suggestions, isMultiline, ...rest }: TextFieldProps): ReactNode {
  const id = useId();
  const Control = isMultiline ? 'textarea' : 'input';
  return (
    <div className="field">
      <label htmlFor={id}>{label}</label>
      <Control
        id={id}
        list={suggestions && `${id}-list`}
        aria-describedby={hint ? `${id}-hint` : undefined}
        autoComplete="off"
        spellCheck={false}
        {...rest}
        onChange={({ target }) => onChange(target.value)}
      />
      {suggestions && (
        <datalist id={`${id}-list`}>
          {suggestions.map((suggestion) => (
            <option key={suggestion} value={suggestion} />
          ))}
        </datalist>
      )}
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

/** A quick command has ended before the second click of a double click comes, so being busy does not stop that one. */
export function isSecondClick({ detail }: MouseEvent): boolean {
  return detail > 1;
}

/**
 * The browser checks the fields, and Ctrl+Enter submits from any of them. A double click, a double press and a key that
 * is held down each submit once.
 */
export function Form({ onSubmit, children }: { onSubmit: () => void; children: ReactNode }): ReactNode {
  const pressedAt = useRef(-Infinity);

  function submitByKey(event: KeyboardEvent<HTMLFormElement>): void {
    if (!isSubmitKey(event)) return;
    event.preventDefault();
    const isSecondPress = event.repeat || event.timeStamp - pressedAt.current < DOUBLE_PRESS_MS;
    pressedAt.current = event.timeStamp;
    if (!isSecondPress) event.currentTarget.querySelector<HTMLElement>('[type=submit]')?.click();
  }

  return (
    <form
      className="stack"
      onSubmit={(event) => {
        event.preventDefault();
        onSubmit();
      }}
      onClick={(event) => {
        if (isSecondClick(event) && (event.target as Element).closest('[type=submit]')) event.preventDefault();
      }}
      onKeyDown={submitByKey}
      onChange={() => (pressedAt.current = -Infinity)}
    >
      {children}
    </form>
  );
}

function isSubmitKey({ key, ctrlKey, metaKey, shiftKey, target, nativeEvent }: KeyboardEvent): boolean {
  const isOn = (selector: string): boolean => (target as Element).matches(selector);
  if (key === ' ') return isOn('[type=submit]');
  if (key !== 'Enter' || nativeEvent.isComposing) return false;
  return ctrlKey || metaKey || isOn('[type=submit], input:not([list])') || (!shiftKey && isOn('[data-enter=submits]'));
}
