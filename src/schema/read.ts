import { isObject } from '../common/json.ts';
import type { Schema } from './contract.ts';
import { storeDigits } from './digits.ts';
import { checkDefaults, checkRenames, refuseCycles } from './reading/checks.ts';
import { Converter } from './reading/converter.ts';
import { type Dialect, dialectNamedBy } from './reading/dialects.ts';
import { Problems } from './reading/problems.ts';
import { applyTagHints, type Place, placeIn, References } from './reading/references.ts';
import { lacksValidation } from './reading/vocabulary.ts';

export type { Dialect };

export interface ReadOptions {
  /** An author can fix a misspelt keyword or a bad default, and is told to. In an imported schema they are dropped. */
  readonly origin: 'authored' | 'imported';
  /** Where the document is, as an absolute URI. */
  readonly uri?: string;
  /** For a document that has no `$schema`, or one that Riser does not know. The default is 2020-12. */
  readonly dialect?: Dialect;
  /** Returns the document at an absolute URI, and throws when it cannot or may not. */
  readonly load?: (uri: string) => unknown;
  /** Where in the document the schema is. `#/...` is looked up in the schema first, then in the whole document. */
  readonly pointer?: string;
  /** Leaves every `default` out, unchecked. */
  readonly dropDefaults?: boolean;
}

/**
 * Reads a schema of any dialect, with all that it refers to, into one self-contained 2020-12 document. Reading the
 * result again gives it back unchanged. A large integer may be given as a bigint. Throws a SchemaError that
 * lists every problem.
 */
export function readSchema(document: unknown, options: ReadOptions): Schema {
  const { uri, pointer = '', dialect = '2020-12', load } = options;
  const authored = options.origin === 'authored';
  const problems = new Problems();
  const references = new References({ value: document, uri, pointer, dialect }, load);
  checkMetaSchema(references.root, load, problems);
  const converted = new Converter(references, problems, authored).convert();
  problems.throwIfAny();

  refuseCycles(converted, problems);
  applyTagHints(converted.schema, converted.tagHints);
  if (options.dropDefaults) for (const subschema of converted.sources.keys()) delete subschema.default;
  checkDefaults(converted, authored, problems);
  checkRenames(converted, problems);
  problems.throwIfAny();
  return storeDigits(converted.schema);
}

function checkMetaSchema(root: Place, load: ReadOptions['load'], problems: Problems): void {
  const uri = isObject(root.value) ? root.value.$schema : undefined;
  if (typeof uri !== 'string' || dialectNamedBy(uri)) return;
  try {
    if (!lacksValidation(load?.(uri))) return;
  } catch {
    // A meta-schema that is out of reach is only a label.
    return;
  }
  problems.add(placeIn(root, '$schema', uri), '"$schema" switches validation off; name a standard draft instead');
}
