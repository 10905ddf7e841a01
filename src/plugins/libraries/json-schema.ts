// Gets the JSON Schema of a library's schema.
//
// The decoder runs before the library does, so the result must admit all that the library does. Where a library's own
// export is narrower, as for a regular expression with flags or a check that follows `trim`, the part is left out here,
// and the library still checks it.
import { dirname } from 'node:path';
import { canonical, isObject, type JsonObject, mapMembers } from '../../common/json.ts';
import type { Role } from '../../schema/contract.ts';
import { allSchemasIn } from '../../schema/keywords.ts';
import { mayHaveSecrets } from '../../schema/secrets.ts';
import { installRemedy } from '../build/folders.ts';
import { importFrom, SINCLAIR_KIND, type Standard, standardOf } from './validators.ts';

/** Marks a subschema that JSON cannot carry, with its name. */
export const UNCARRIED = 'x-riser-uncarried';
/** What a Valibot pipe had said of its input when it first altered the value. */
const AS_SENT = 'x-riser-as-sent';

const TARGET = 'draft-2020-12';
const DATE = { type: 'string', format: 'date-time', 'x-date': true };
const BIGINT = { type: 'integer', 'x-bigint': true };
const NOTHING = { not: {} };
/** A caller that gives nothing sends `{}`, and gets the same from a handler that returns nothing. */
const VOID = { input: { type: 'null', 'x-undefined': true }, output: { type: 'object', properties: {} } };

const DESCRIBES = /^(?:title|description|deprecated|default|writeOnly|id|x-(?!date$|bigint$).*)$/;
const SHAPING = /^(?:type|properties|enum|const|\$ref|(?:all|any|one)Of)$/;
const REMEDY = 'Give a schema of zod, Valibot, ArkType or TypeBox, or a JSON Schema.';
const SOME_DAYS_MS = 400.1 * 86_400_000;

/** A value that is no schema, or whose library gives no JSON Schema. */
export class Unconvertible extends Error {
  readonly remedy: string | undefined;

  constructor(message: string, remedy?: string) {
    super(message);
    this.remedy = remedy;
  }
}

type Convert = () => unknown;

/** `side` is `input` for what the schema takes, and `output` for what it makes of that. `file` is where it is used. */
export async function jsonSchemaOf(schema: unknown, side: Role, file: string): Promise<JsonObject> {
  const standard = standardOf(schema);
  const convert = standard ? await converterOf(schema, standard, side, file) : plainConverter(schema);
  // A default that a function computes, such as an id or today's date, is the library's to apply.
  const [json, later] = [convert(), onAnotherDay(convert)].map(copyOf) as [JsonObject, JsonObject];
  dropComputedDefaults(json, later);
  for (const part of allSchemasIn(json)) {
    delete part[AS_SENT];
    if (side === 'output') delete part.default;
    // ArkType's formats are other sets than JSON Schema's.
    if (standard?.vendor === 'arktype' && !part['x-date']) delete part.format;
    if (standard && side === 'input') leaveToLibrary(part);
  }
  if (isObject(json.not) && Object.keys(json.not).length === 0) return { ...VOID[side] };
  if (standard && isOptional(schema) && typeof json.type === 'string' && !json.enum && !('const' in json))
    Object.assign(json, { type: [json.type, 'null'], 'x-undefined': true });
  return json;
}

/** A field that takes anything, as after `catch` or `preprocess`, may take nothing too. */
function leaveToLibrary(part: JsonObject): void {
  const { required, properties } = part;
  if (!Array.isArray(required) || !isObject(properties)) return;
  const saysNothing = (field: unknown): boolean =>
    field === true || (isObject(field) && Object.keys(field).every((keyword) => DESCRIBES.test(keyword)));
  part.required = required.filter((name: string) => !saysNothing(properties[name]));
}

/** JSON Schema can say this of a field, and not of a whole payload. */
function isOptional(schema: unknown): boolean {
  const { _zod, type } = schema as Partial<ZodPart & ValibotPart>;
  return /^(?:optional|default|prefault)$/.test(_zod?.def.type ?? String(type));
}

/** Also gives each use of a shared subschema an object of its own. */
function copyOf(value: unknown): unknown {
  if (value instanceof Date) return value.toJSON();
  return typeof value === 'function' ? undefined : mapMembers(value, copyOf);
}

function dropComputedDefaults(value: unknown, later: unknown): void {
  if (typeof value !== 'object' || value === null) return;
  for (const [key, inner] of Object.entries(value)) {
    const other: unknown = Reflect.get(Object(later), key);
    if (key === 'properties' && isObject(inner))
      dropComputedDefaults(Object.values(inner), Object.values(Object(other)));
    else if (key !== 'default') dropComputedDefaults(inner, other);
    else if (canonical([inner]) !== canonical([other])) Reflect.deleteProperty(value, key);
  }
}

function onAnotherDay(convert: Convert): unknown {
  const Today = Date;
  const now = (): number => Today.now() + SOME_DAYS_MS;
  globalThis.Date = new Proxy(Today, {
    construct: (target, given) => Reflect.construct(target, given.length > 0 ? given : [now()]) as Date,
    get: (target, key): unknown => (key === 'now' ? now : Reflect.get(target, key)),
  });
  try {
    return convert();
  } finally {
    globalThis.Date = Today;
  }
}

async function converterOf(schema: unknown, standard: Standard, side: Role, file: string): Promise<Convert> {
  const { vendor, jsonSchema } = standard;
  const libraryOptions = Object.hasOwn(OPTIONS, vendor) ? OPTIONS[vendor]!(side) : undefined;
  if (jsonSchema) return () => jsonSchema[side]({ target: TARGET, libraryOptions });

  if (vendor === 'valibot') {
    const name = '@valibot/to-json-schema';
    const library = await importFrom<{ toJsonSchema(schema: unknown, config: object): unknown }>(file, name);
    if (!library) throw new Unconvertible(`needs ${name}`, installRemedy(name, dirname(file)));
    return () => library.toJsonSchema(schema, { ...libraryOptions, target: TARGET, typeMode: side });
  }
  if (vendor !== 'zod') {
    const remedy = 'Use a version of the library that implements Standard JSON Schema, or give a JSON Schema.';
    throw new Unconvertible(`is of ${vendor}, which gives no JSON Schema`, remedy);
  }
  if (!('_zod' in (schema as object))) {
    throw new Unconvertible('is of zod 3, which gives no JSON Schema', 'Import z from "zod/v4", or install zod 4.');
  }
  // zod/mini, and the first versions of zod 4. Those keep descriptions in a registry of their own copy.
  const { globalRegistry, toJSONSchema } = await import('zod/v4/core');
  const metadata = { get: (each: ZodPart) => each.meta?.() ?? globalRegistry.get(each as never) } as never;
  return () => toJSONSchema(schema as never, { ...libraryOptions, target: TARGET, io: side, metadata });
}

/** Leaves a subschema only what describes it, and gives it these keywords. */
function replace(json: JsonObject, keywords: object): JsonObject {
  const isSecret = mayHaveSecrets(json);
  for (const keyword of Object.keys(json)) if (!DESCRIBES.test(keyword)) delete json[keyword];
  return Object.assign(json, keywords, isSecret && { 'x-secret': true });
}

function hasFlags(pattern: unknown): pattern is RegExp {
  return pattern instanceof RegExp && /[imsv]/.test(pattern.flags);
}

const OPTIONS: Readonly<Record<string, (side: Role) => object>> = {
  zod: (side) => ({
    unrepresentable: 'any',
    override: ({ zodSchema, jsonSchema }: { zodSchema: ZodPart; jsonSchema: JsonObject }) =>
      mendZod(zodSchema, jsonSchema, side),
  }),
  valibot: (side) => ({
    errorMode: 'ignore',
    overrideSchema: ({ valibotSchema, jsonSchema }: { valibotSchema: ValibotPart; jsonSchema: JsonObject }) =>
      mendValibot(valibotSchema, jsonSchema, side),
    overrideAction: ({ valibotAction, jsonSchema }: { valibotAction: ValibotPart; jsonSchema: JsonObject }) =>
      mendValibotAction(valibotAction, jsonSchema, side),
  }),
  arktype: (side) => ({
    fallback: {
      default: ({ base }: { base?: object }) => base,
      arrayPostfix: () => ({ type: 'array' }),
      date: () => ({ ...DATE }),
      domain: ({ domain }: { domain: string }) => ({ ...kindOf(domain) }),
      unit: ({ unit }: { unit: unknown }) => ({ ...kindOf(typeof unit) }),
      proto: ({ proto, base }: { proto: { name: string }; base: object }) =>
        proto.name === 'Date' || side === 'input' ? { ...kindOf(proto.name) } : base,
    },
  }),
};

/** The schema of a kind of value that JSON Schema has no word for. */
function kindOf(name: string): object {
  if (/^date$/i.test(name)) return DATE;
  if (name === 'bigint') return BIGINT;
  return name === 'undefined' || name === 'void' ? NOTHING : { [UNCARRIED]: name };
}

interface ZodPart {
  readonly meta?: () => object | undefined;
  readonly _zod: {
    readonly bag?: { readonly Class?: { readonly name: string } };
    readonly def: {
      readonly type: string;
      readonly check?: string;
      readonly coerce?: boolean;
      readonly pattern?: RegExp;
      readonly in?: ZodPart;
      readonly innerType?: ZodPart;
      readonly element?: ZodPart;
      readonly checks?: readonly ZodPart[];
    };
  };
}

const COERCED_FROM: Readonly<Record<string, readonly string[]>> = {
  string: ['number', 'boolean'],
  number: ['string'],
  boolean: ['string', 'number'],
  bigint: ['string'],
};

function mendZod({ _zod: { def, bag } }: ZodPart, json: JsonObject, side: Role): void {
  const isInput = side === 'input';
  const checks = [def, ...(def.checks ?? []).map(({ _zod }) => _zod.def)];
  const alteredAt = checks.findIndex(({ check }) => check === 'overwrite');
  const isOfAlteredValue = isInput ? checks.slice(alteredAt).some(({ check }) => check !== 'overwrite') : alteredAt > 1;
  if (/^(?:date|bigint|undefined|void|map|set|symbol|function|nan|file|promise)$/.test(def.type)) {
    replace(json, kindOf(def.type));
  } else if (def.type === 'custom' && bag?.Class && isInput) {
    replace(json, kindOf(bag.Class.name));
  } else if (isInput && (def.type === 'catch' || def.in?._zod.def.type === 'transform')) {
    replace(json, {});
    if (def.type === 'catch') delete json.default;
  } else if (/^(?:string|number)$/.test(def.type) && alteredAt >= 0 && isOfAlteredValue) {
    replace(json, { type: def.type });
  }
  if (checks.some(({ pattern }) => hasFlags(pattern))) for (const keyword of ['pattern', 'allOf']) delete json[keyword];
  // zod takes what `new URL` does, which is more than a URI, and fractions in a duration.
  if (def.type === 'string' && (json.format === 'uri' || json.format === 'duration')) delete json.format;
  // zod does not check a default, but would check one that the decoder had filled in.
  if (def.type === 'default' && !isPlain(def.innerType)) delete json.default;
  if (def.type === 'readonly') delete json.readOnly;
  if (!def.coerce || !isInput) return;
  if (def.type === 'date') replace(json, { type: ['string', 'number'] });
  else json.type = [...new Set([json.type, ...(COERCED_FROM[def.type] ?? [])].flat())];
}

/** Whether its JSON Schema says all that it checks. */
function isPlain(part: ZodPart | undefined): boolean {
  const { type = '', check, checks = [], innerType, element } = part?._zod.def ?? {};
  const names = [check, ...checks.map(({ _zod }) => _zod.def.check)];
  if (names.some((name) => name && !/_than$|length|^multiple_of$|^number_format$/.test(name))) return false;
  if (/^(?:array|optional|nullable|readonly)$/.test(type)) return isPlain(innerType ?? element);
  return /^(?:string|number|boolean|enum|literal)$/.test(type);
}

interface ValibotPart {
  readonly kind: string;
  readonly type: string;
  readonly requirement?: unknown;
  readonly metadata?: object;
  readonly class?: { readonly name: string };
}

function mendValibot(part: ValibotPart, json: JsonObject, side: Role): JsonObject | undefined {
  if (side === 'input' && 'fallback' in part) return replace(json, {});
  if (/^(?:date|bigint|undefined|void|map|set|symbol|function|nan|file|blob|promise)$/.test(part.type))
    return replace(json, kindOf(part.type));
  if (part.class && side === 'input') return replace(json, kindOf(part.class.name));
  return part.type === 'loose_object' ? { ...json, additionalProperties: true } : undefined;
}

function mendValibotAction({ kind, type, requirement }: ValibotPart, json: JsonObject, side: Role): JsonObject {
  if (hasFlags(requirement) && json.pattern === requirement.source) delete json.pattern;
  // These take other text than the format that they are exported as.
  if (/^(?:iso_date_time|iso_time|iso_timestamp|url|rfc_email)$/.test(type)) delete json.format;
  const isAltering = kind === 'transformation' && !/^(?:brand|flavor|readonly)$/.test(type);
  if (side === 'output') {
    if (!isAltering || /^(?:filter|sort)_items$/.test(type)) return json;
    return replace(json, /^(?:trim|to_(?:lower|upper)_case|normalize)/.test(type) ? { type: 'string' } : {});
  }
  const asSent = json[AS_SENT] ?? (isAltering ? { ...json } : undefined);
  return asSent ? Object.assign(replace(json, { ...asSent, ...describing(json) }), { [AS_SENT]: asSent }) : json;
}

function describing(json: JsonObject): JsonObject {
  return Object.fromEntries(Object.entries(json).filter(([keyword]) => DESCRIBES.test(keyword)));
}

/** TypeBox's schemas are JSON Schema, with a few more values of `type`. */
function plainConverter(schema: unknown): Convert {
  if (!isObject(schema)) {
    throw new Unconvertible(`is of the type ${typeof schema}, not a schema`, REMEDY);
  }
  const isTypeBox = (value: unknown): boolean => isObject(value) && ('~kind' in value || SINCLAIR_KIND in value);
  const isBare = (value: unknown): boolean => standardOf(value) !== undefined || isTypeBox(value);
  const holdsBare = Object.values(schema).some(isBare);
  const hasKeywords = !isBare(schema.type) && Object.keys(schema).some((key) => SHAPING.test(key));
  if (!isTypeBox(schema) && !hasKeywords && Object.keys(schema).length > 0) {
    const remedy = holdsBare ? 'Wrap it, as in z.object({ … }).' : REMEDY;
    throw new Unconvertible(`is an object${holdsBare ? ' of schemas' : ''}, not a schema`, remedy);
  }
  const mended = (value: unknown): unknown => {
    if (value instanceof Date) return value;
    const json = mapMembers(value, mended) as JsonObject;
    const type = isTypeBox(value) ? json.type : undefined;
    if (typeof type !== 'string' || /^(?:string|number|integer|boolean|array|object|null)$/.test(type)) return json;
    if (type === 'bigint') return { ...json, ...BIGINT };
    return replace(
      json,
      type === 'RegExp' ? { type: 'string', pattern: json.flags ? undefined : json.source } : kindOf(type),
    );
  };
  return () => mended(schema);
}
