import { Plus, X } from 'lucide-react';
import { createContext, type ReactNode, use, useId, useState } from 'react';
import { writeExactly } from '../../common/exact-json.ts';
import { fieldOf, isObject } from '../../common/json.ts';
import { MASK } from '../../common/masking.ts';
import { childPointer, valueAt } from '../../common/pointer.ts';
import { ROUTES } from '../../resources/routes.ts';
import { isMask, maskFrom } from '../../resources/schedules.ts';
import type { Schema, Violation } from '../../schema/contract.ts';
import { type ApiError, endpoint, request, useCommand } from '../api.ts';
import { Switch } from '../parts/controls.tsx';
import { Control, type ValueProps } from './controls.tsx';
import { maskPointers, replaceMasks, Secrecy } from './secrecy.ts';
import { branchName, limitsOf, type Member, Shape, typeOf } from './shape.ts';
import { branchesFor, readTyped, startOf, startOfBranch } from './values.ts';

/** What the host found wrong with the last payload. */
const Violations = createContext<readonly Violation[]>([]);

/** Whether the payload is an edit of a stored one, in which a mask stands for a secret that is kept. */
const IsStored = createContext(false);

const NO_BRANCH = -1;
const ANYTHING = Shape.of(undefined);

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

interface FieldProps extends ValueProps {
  name: string;
  pointer: string;
  isRequired: boolean;
}

/** The fields of a whole payload. */
function SchemaForm(props: ValueProps): ReactNode {
  const field = { ...props, name: 'value', pointer: '', isRequired: true };
  return isGroup(props) && !isMask(props.value) ? <Contents {...field} /> : <Field {...field} />;
}

function isGroup({ shape, value }: ValueProps): boolean {
  if (shape.choices) return false;
  if (shape.branches.length > 0) return true;
  if (shape.type === 'object') return shape.members.length > 0 && (value === undefined || isObject(value));
  if (shape.positions.length > 0 && !shape.items)
    return value === undefined || (Array.isArray(value) && value.length <= shape.positions.length);
  return shape.items !== undefined && shape.positions.length === 0 && (value === undefined || Array.isArray(value));
}

/** A kept secret is shown as an empty field, so what is typed replaces it whole. Emptied again, it is kept again. */
function Field(props: FieldProps): ReactNode {
  const { value, onChange, secrecy } = props;
  const isStored = use(IsStored);
  const [mask, setMask] = useState(isStored && isMask(value) ? value : undefined);
  const [isEdited, setEdited] = useState(false);
  if (mask === undefined) return <LabelledField {...props} />;

  const isKept = value === mask && !isEdited;
  const shown = { ...props, secrecy: secrecy.asSecret(), value: isKept ? undefined : value };

  function replace(given: unknown): void {
    setEdited(given !== undefined);
    onChange(given ?? mask);
  }
  function drop(given?: unknown): void {
    setMask(undefined);
    onChange(given);
  }

  return (
    <LabelledField {...shown} onChange={isGroup(shown) ? drop : replace} onDrop={isKept ? () => drop() : undefined} />
  );
}

/** `onDrop` is given for a kept secret, and leaves it out. */
function LabelledField(props: FieldProps & { onDrop?: () => void }): ReactNode {
  const { name, pointer, isRequired, shape, onDrop } = props;
  const isKept = onDrop !== undefined;
  const id = useId();
  const faults = use(Violations).filter(({ path }) => path === pointer);
  const heading = (
    <>
      <label htmlFor={id} id={`${id}-name`}>
        {name}
      </label>
      <span className="type">{[typeOf(shape), ...limitsOf(shape)].join(' · ')}</span>
      {isRequired && <span className="required">required</span>}
      {isKept && !isRequired && (
        <button type="button" className="link" aria-label={`Leave out ${name}`} onClick={onDrop}>
          Leave out
        </button>
      )}
    </>
  );
  const hints = (
    <small id={`${id}-hint`} className="verbatim">
      {faults.length > 0 ? (
        <span className="alarming">{faults.map(({ message }) => message).join('; ')}</span>
      ) : (
        [shape.description, isKept && 'The stored value is kept unless you replace it.'].filter(Boolean).join('\n')
      )}
    </small>
  );
  if (isGroup(props))
    return <Group {...props} heading={heading} hints={hints} labelId={`${id}-name`} isKept={isKept} />;
  const attributes = {
    id,
    'aria-describedby': `${id}-hint`,
    'aria-invalid': faults.length > 0,
    'aria-required': isRequired,
  };
  return (
    <div className="field">
      <div className="wrapped">{heading}</div>
      <Control {...props} attributes={attributes} isKept={isKept} />
      {hints}
    </div>
  );
}

/** A group that is left out shows no fields, which is also what ends a recursive schema. */
function Group(
  props: FieldProps & { heading: ReactNode; hints: ReactNode; labelId: string; isKept: boolean },
): ReactNode {
  const { name, shape, value, onChange, isRequired, heading, hints, labelId, isKept } = props;
  const [isAdded, setAdded] = useState(false);
  const isOpen = isAdded || value !== undefined;
  const verb = isOpen ? 'Leave out' : isKept ? 'Replace' : 'Set';

  /** It stays open when a change leaves it with no value, as the choice of another branch may. */
  function change(changed: unknown): void {
    setAdded(true);
    onChange(changed);
  }
  function toggle(): void {
    setAdded(!isOpen);
    onChange(isOpen ? undefined : startOf(shape));
  }

  return (
    <div className="field" role="group" aria-labelledby={labelId}>
      <div className="wrapped">
        {heading}
        {!(isOpen && isRequired) && (
          <button type="button" className="link" aria-label={`${verb} ${name}`} onClick={toggle}>
            {verb}
          </button>
        )}
      </div>
      {hints}
      {isOpen && (
        <div className="nested stack">
          <Contents {...props} onChange={change} />
        </div>
      )}
    </div>
  );
}

function Contents(props: FieldProps): ReactNode {
  if (props.shape.branches.length > 0) return <Branches {...props} />;
  if (props.shape.positions.length > 0) return <Positions {...props} />;
  if (props.shape.isFile) return <FileMembers {...props} />;
  return props.shape.type === 'object' ? <Members {...props} /> : <Items {...props} />;
}

/** Choosing a file uploads it, and fills in its reference. The form cannot be sent meanwhile. */
function FileMembers(props: FieldProps): ReactNode {
  const uploading = useCommand(
    (file: File) => request(endpoint(ROUTES.files.upload, {}, { name: file.name }), { body: file }),
    props.onChange,
  );
  return (
    <>
      <input
        type="file"
        aria-label={`File for ${props.name}`}
        ref={(element) => element?.setCustomValidity(uploading.isPending ? 'The file is still being uploaded.' : '')}
        onClick={(event) => uploading.isPending && event.preventDefault()}
        onChange={({ target }) => target.files?.[0] && uploading.mutate(target.files[0])}
      />
      {uploading.isPending && <small role="status">Uploading…</small>}
      {uploading.error && <small className="alarming">{uploading.error.message}</small>}
      <Members {...props} />
    </>
  );
}

/** A field that already has its only possible value, such as the tag of a branch, is not asked for. */
function Members({ shape, secrecy, value, onChange, pointer, isInUnion }: FieldProps): ReactNode {
  const isSettled = ({ name, isRequired, shape: { choices } }: Member): boolean =>
    isRequired && choices?.length === 1 && choices[0] === fieldOf(value, name);
  const asked = shape.members.filter((member) => !isSettled(member));
  const declared = new Set(shape.members.map(({ name }) => name));
  const others = Object.entries(value ?? {}).filter(([name, inner]) => inner !== undefined && !declared.has(name));
  const fields = asked.map((member) => (
    <Field
      key={member.name}
      {...member}
      pointer={childPointer(pointer, member.name)}
      secrecy={secrecy.at(member.name, fieldOf(value, member.name))}
      isInUnion={isInUnion}
      value={fieldOf(value, member.name)}
      onChange={(inner) => onChange({ ...(value as object), [member.name]: inner })}
    />
  ));
  const names = secrecy.isSecret ? 'other fields' : others.map(([name]) => name).join(', ');
  return (
    <>
      {fields}
      {others.length > 0 && <small>Also sent, and shown only as JSON: {names}</small>}
    </>
  );
}

/** A tuple, such as a function's arguments. A place that is left empty before a filled one is null. */
function Positions({ shape, secrecy, value, onChange, pointer, isInUnion }: FieldProps): ReactNode {
  const items = (value ?? []) as unknown[];

  function change(index: number, inner: unknown): void {
    const all = shape.positions.map((_, place) => (place === index ? inner : items[place]));
    const length = all.findLastIndex((item, place) => item !== undefined && (item !== null || place === index)) + 1;
    onChange(all.slice(0, length).map((item) => item ?? null));
  }

  return shape.positions.map((position, index) => (
    <Field
      key={index}
      secrecy={secrecy.at(index, items[index])}
      isInUnion={isInUnion}
      name={position.keywords.title ?? `item ${index + 1}`}
      shape={position}
      pointer={childPointer(pointer, index)}
      isRequired={index < shape.node.rules.minItems}
      value={items[index] ?? undefined}
      onChange={(inner) => change(index, inner)}
    />
  ));
}

function Items({ name, shape, secrecy, value, onChange, pointer, isInUnion }: FieldProps): ReactNode {
  const items = (value ?? []) as unknown[];
  const itemShape = shape.items!;
  const isStored = use(IsStored);
  // A removal moves items to other places, whose fields must not keep the state of the items that were there.
  const [removals, setRemovals] = useState(0);

  function remove(index: number): void {
    const pin = (mask: string, place: string): string => (mask === MASK ? maskFrom(place) : mask);
    const pinned = isStored ? (replaceMasks(items, pin, pointer) as unknown[]) : items;
    setRemovals(removals + 1);
    onChange(pinned.toSpliced(index, 1));
  }

  return (
    <>
      {items.map((item, index) => (
        <div key={index} className="item">
          <Field
            key={removals}
            secrecy={secrecy.at(index, item)}
            isInUnion={isInUnion}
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
            onClick={() => remove(index)}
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

/** The value decides which branch is shown. The operator's pick only settles between those that it fits equally. */
function Branches(props: FieldProps): ReactNode {
  const { name, shape, value, onChange } = props;
  const { branches } = shape;
  const fitting = branchesFor(branches, value);
  const [picked, setPicked] = useState(fitting[0] ?? NO_BRANCH);
  // JSON that fits no branch is being typed, and may fit one half-way.
  const index = picked === NO_BRANCH || fitting.includes(picked) ? picked : (fitting[0] ?? NO_BRANCH);
  if (index !== picked) setPicked(index);
  const branch = { ...props, shape: branches[index] ?? ANYTHING, isInUnion: true };

  function pick(chosen: number): void {
    setPicked(chosen);
    onChange(startOfBranch(branches, chosen));
  }

  return (
    <>
      <select aria-label={`Kind of ${name}`} value={index} onChange={({ target }) => pick(Number(target.value))}>
        {index === NO_BRANCH && <option value={NO_BRANCH}>As JSON</option>}
        {branches.map((each, position) => (
          <option key={position} value={position}>
            {branchName(each, position, branches)}
          </option>
        ))}
      </select>
      {isGroup(branch) ? <Contents key={index} {...branch} /> : <LabelledField key={index} {...branch} />}
    </>
  );
}
