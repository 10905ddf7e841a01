import { Plus, X } from 'lucide-react';
import { createContext, type ReactNode, use, useId, useState } from 'react';
import { childPointer } from '../../schema/pointer.ts';
import { fieldOf, hasFields } from '../api/json.ts';
import { Control, type ValueProps } from './controls.tsx';
import type { Member } from './shape.ts';
import { branchOf, startOf } from './values.ts';
import { branchName, limitsOf, typeOf } from './wording.ts';

/** What the host found wrong with the last payload. */
export const Violations = createContext<readonly { path: string; message: string }[]>([]);

interface FieldProps extends ValueProps {
  name: string;
  pointer: string;
  isRequired: boolean;
}

/** The fields of a whole payload. */
export function SchemaForm(props: ValueProps): ReactNode {
  const field = { ...props, name: 'value', pointer: '', isRequired: true };
  return isGroup(props) ? <Contents {...field} /> : <Field {...field} />;
}

function isGroup({ shape, value }: ValueProps): boolean {
  if (shape.choices) return false;
  if (shape.branches.length > 0) return true;
  if (shape.type === 'object') return shape.members.length > 0 && (value === undefined || hasFields(value));
  return shape.items !== undefined && shape.positions.length === 0 && (value === undefined || Array.isArray(value));
}

function Field(props: FieldProps): ReactNode {
  const { name, pointer, isRequired, shape } = props;
  const id = useId();
  const faults = use(Violations).filter(({ path }) => path === pointer);
  const heading = (
    <>
      <label htmlFor={id} id={`${id}-name`}>
        {name}
      </label>
      <span className="type">{[typeOf(shape), ...limitsOf(shape)].join(' · ')}</span>
      {isRequired && <span className="required">required</span>}
    </>
  );
  const hints = (
    <small id={`${id}-hint`} className="verbatim">
      {faults.length > 0 ? (
        <span className="alarming">{faults.map(({ message }) => message).join('; ')}</span>
      ) : (
        shape.description
      )}
    </small>
  );
  if (isGroup(props)) return <Group {...props} heading={heading} hints={hints} labelId={`${id}-name`} />;
  const attributes = {
    id,
    'aria-describedby': `${id}-hint`,
    'aria-invalid': faults.length > 0,
    'aria-required': isRequired,
  };
  return (
    <div className="field">
      <div className="wrapped">{heading}</div>
      <Control {...props} attributes={attributes} />
      {hints}
    </div>
  );
}

/** A group that is left out shows no fields, which is also what ends a recursive schema. */
function Group(props: FieldProps & { heading: ReactNode; hints: ReactNode; labelId: string }): ReactNode {
  const { name, shape, value, onChange, isRequired, heading, hints, labelId } = props;
  const [isAdded, setAdded] = useState(false);
  const isOpen = isAdded || value !== undefined;

  function toggle(): void {
    setAdded(!isOpen);
    onChange(isOpen ? undefined : startOf(shape));
  }

  return (
    <div className="field" role="group" aria-labelledby={labelId}>
      <div className="wrapped">
        {heading}
        {!(isOpen && isRequired) && (
          <button
            type="button"
            className="link"
            aria-label={`${isOpen ? 'Leave out' : 'Set'} ${name}`}
            onClick={toggle}
          >
            {isOpen ? 'Leave out' : 'Set'}
          </button>
        )}
      </div>
      {hints}
      {isOpen && (
        <div className="nested stack">
          <Contents {...props} />
        </div>
      )}
    </div>
  );
}

function Contents(props: FieldProps): ReactNode {
  if (props.shape.branches.length > 0) return <Branches {...props} />;
  return props.shape.type === 'object' ? <Members {...props} /> : <Items {...props} />;
}

/** A field that already has its only possible value, such as the tag of a branch, is not asked for. */
function Members({ shape, value, onChange, pointer }: FieldProps): ReactNode {
  const isSettled = ({ name, isRequired, shape: { choices } }: Member): boolean =>
    isRequired && choices?.length === 1 && choices[0] === fieldOf(value, name);
  const asked = shape.members.filter((member) => !isSettled(member));
  return asked.map((member) => (
    <Field
      key={member.name}
      {...member}
      pointer={childPointer(pointer, member.name)}
      value={fieldOf(value, member.name)}
      onChange={(inner) => onChange({ ...(value as object), [member.name]: inner })}
    />
  ));
}

function Items({ name, shape, value, onChange, pointer }: FieldProps): ReactNode {
  const items = (value ?? []) as unknown[];
  const itemShape = shape.items!;
  return (
    <>
      {items.map((item, index) => (
        <div key={index} className="item">
          <Field
            name={`${name} ${index + 1}`}
            shape={itemShape}
            pointer={childPointer(pointer, index)}
            isRequired
            value={item ?? undefined}
            onChange={(inner) => onChange(items.with(index, inner))}
          />
          <button
            type="button"
            className="icon"
            aria-label={`Remove ${name} ${index + 1}`}
            onClick={() => onChange(items.toSpliced(index, 1))}
          >
            <X />
          </button>
        </div>
      ))}
      <button type="button" className="link" onClick={() => onChange([...items, startOf(itemShape)])}>
        <Plus /> Add to {name}
      </button>
    </>
  );
}

function Branches(props: FieldProps): ReactNode {
  const { name, shape, value, onChange } = props;
  const { branches } = shape;
  const [picked, setPicked] = useState(() => branchOf(branches, value));
  const index = branches[picked] && !branches[picked].tag ? picked : branchOf(branches, value);
  const branch = { ...props, shape: branches[index]! };

  function pick(chosen: number): void {
    setPicked(chosen);
    onChange(startOf(branches[chosen]!));
  }

  return (
    <>
      <select aria-label={`Kind of ${name}`} value={index} onChange={({ target }) => pick(Number(target.value))}>
        {branches.map((each, position) => (
          <option key={position} value={position}>
            {branchName(each, position)}
          </option>
        ))}
      </select>
      {isGroup(branch) ? <Contents key={index} {...branch} /> : <Field key={index} {...branch} />}
    </>
  );
}
