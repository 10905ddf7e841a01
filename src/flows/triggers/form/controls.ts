import { isObject, type JsonObject } from '../../../common/json.ts';
import { childPointer } from '../../../common/pointer.ts';
import type { Schema } from '../../../schema/contract.ts';
import { withDigits } from '../../../schema/digits.ts';
import { modelOf } from '../../../schema/model/model.ts';
import { MASK, maskSchema } from '../../../schema/secrets.ts';
import { FaultError } from '../../compiler/problems.ts';
import { locate } from '../event-schema.ts';

type Kind = 'text' | 'textarea' | 'email' | 'url' | 'date' | 'number' | 'select' | 'checkbox' | 'checkboxes';

const FORMAT_KINDS: Readonly<Record<string, Kind>> = { email: 'email', uri: 'url', date: 'date' };

/** Text that may be longer than this gets several lines. */
const ONE_LINE = 200;

/** One field of a form's schema, as its page shows it. */
export interface Control {
  readonly name: string;
  readonly label: string;
  readonly hint: string | undefined;
  readonly isRequired: boolean;
  readonly kind: Kind;
  /** What is typed in it is masked, and no page holds it in clear. */
  readonly isSecret: boolean;
  readonly options: readonly string[];
  readonly initial: readonly string[];
}

/** Throws a `FaultError` for a schema that a page cannot ask for. */
export function controlsOf(held: Schema): Control[] {
  const root = withDigits(held);
  const { pointer, schema } = locate(root, '');
  if (!isObject(schema.properties)) return unfit("a form's schema must be an object with properties");
  const required: unknown[] = Array.isArray(schema.required) ? schema.required : [];
  const shown = withDigits(maskSchema(held));
  const model = modelOf(held).root;
  return Object.keys(schema.properties).map((name) => {
    const place = childPointer(`${pointer}/properties`, name);
    const field = locate(root, place);
    const { title, description, default: initial = [] } = locate(shown, place).schema;
    const item = locate(root, `${field.pointer}/items`).schema;
    const options = item.enum ?? field.schema.enum;
    const kind = kindOf(field.schema, item) ?? unfit(`a page cannot ask for ${name}`);
    const isTyped = !['select', 'checkbox', 'checkboxes'].includes(kind);
    return {
      name,
      label: typeof title === 'string' ? title : labelOf(name),
      hint: typeof description === 'string' ? description : undefined,
      isRequired: required.includes(name),
      kind,
      isSecret: isTyped && [model, model.object.child(name)].some((node) => node?.traits.secret),
      options: Array.isArray(options) ? options.filter((option) => option !== null).map(String) : [],
      initial: [initial ?? []]
        .flat()
        .filter((value) => value !== MASK)
        .map(String),
    };
  });
}

function kindOf({ type, enum: options, format, maxLength }: JsonObject, item: JsonObject): Kind | undefined {
  const types = [type].flat();
  if (options) return 'select';
  if (types.includes('array')) return item.enum ? 'checkboxes' : undefined;
  if (types.includes('boolean')) return 'checkbox';
  if (types.includes('number') || types.includes('integer')) return 'number';
  if (!types.includes('string') || format === 'binary') return undefined;
  return FORMAT_KINDS[String(format)] ?? (Number(maxLength) > ONE_LINE ? 'textarea' : 'text');
}

/** `firstName` and `first_name` are both "First name". */
function labelOf(name: string): string {
  const words = name.replace(/([a-z])([A-Z])/g, '$1 $2').replace(/[_-]+/g, ' ');
  return words.charAt(0).toUpperCase() + words.slice(1).toLowerCase();
}

function unfit(message: string): never {
  const remedy = 'Give it fields that are text, numbers, booleans, enums or lists of an enum.';
  throw new FaultError({ code: 'invalid-value', message, remedy }, ['schema']);
}
