import type { Path } from '../../plugins/descriptor/document.ts';
import type { FormAction } from '../plan.ts';
import { formSchemaOf, valuesSchemaOf } from '../triggers/form/fields.ts';
import { compileAs, withSecretFields } from './fit.ts';
import type { WrittenStep } from './format.ts';
import type { Names } from './names.ts';
import { BOOL, DYN, mapOf, recordOf, type Shape, shapeOfSchema, STRING } from './shapes.ts';
import { type CompileContext, readSchemaAt } from './triggers.ts';

const TEXT = recordOf({ title: STRING, description: STRING, details: mapOf(DYN), afterwards: STRING });

/** All of a form step but its `notify`. */
export function compileForm(
  written: Omit<NonNullable<WrittenStep['form']>, 'notify'>,
  path: Path,
  names: Names,
  context: CompileContext,
): { action: FormAction; shape: Shape } {
  const { problems } = context;
  const { schema: given, buttons, maxBody: maxBodyBytes, timeout: timeoutMs, ...texts } = written;
  const schema = problems.attempt(path, () =>
    formSchemaOf(given === undefined ? undefined : readSchemaAt('schema', given, path, context), buttons),
  );
  const values = schema && valuesSchemaOf(schema);
  const text = compileAs(texts, TEXT, 'the form', path, names, problems);
  const { secretFields } = withSecretFields({ activity: '' }, text.shape, DYN);
  const extras = [buttons, maxBodyBytes, secretFields, texts.details, texts.afterwards];
  const page =
    values !== schema || extras.some((each) => each !== undefined) ? { maxBodyBytes, secretFields } : undefined;
  return {
    action: { kind: 'form', schema: schema ?? true, text: text.value, timeoutMs, ...(page && { page }) },
    shape: recordOf({ answered: BOOL, values: shapeOfSchema(values) }),
  };
}
