import { Search } from 'lucide-react';
import { type ReactNode, useId } from 'react';
import { setParameters, useParameters } from './location.ts';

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

interface TextFieldProps {
  label: string;
  value: string;
  onChange: (value: string) => void;
  hint?: string;
  placeholder?: string;
  required?: boolean;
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
        {...rest}
        id={id}
        list={suggestions && `${id}-list`}
        aria-describedby={hint && `${id}-hint`}
        autoComplete="off"
        spellCheck={false}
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

/** The browser checks the fields, and Ctrl+Enter submits from any of them. */
export function Form({ onSubmit, children }: { onSubmit: () => void; children: ReactNode }): ReactNode {
  return (
    <form
      className="stack"
      onSubmit={(event) => {
        event.preventDefault();
        onSubmit();
      }}
      onKeyDown={({ key, ctrlKey, metaKey, currentTarget }) => {
        if (key === 'Enter' && (ctrlKey || metaKey)) currentTarget.querySelector<HTMLElement>('[type=submit]')?.click();
      }}
    >
      {children}
    </form>
  );
}
