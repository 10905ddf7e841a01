// An OpenAPI document and an MCP server's tools, as sources of contracts.
import { writeExactly } from '../common/exact-json.ts';
import { fieldOf, isObject, type JsonObject } from '../common/json.ts';
import { pointerKeys, valueAt } from '../common/pointer.ts';
import { describeTools } from '../gateways/mcp/tools.ts';
import type { OpenApiConfig } from '../gateways/openapi/config.ts';
import { Document } from '../gateways/openapi/document.ts';
import { learn } from '../gateways/openapi/learn.ts';
import { isJsonType, isSequenceType, type Memo } from '../gateways/openapi/plan.ts';
import { Source } from '../gateways/openapi/source.ts';
import type { RelayConfig } from '../gateways/relay/calls.ts';
import type { RelayMemo } from '../gateways/relay/catalogue.ts';
import { jsonPathOf, type Keys, quoted } from '../gateways/relay/json-path.ts';
import { FILE_KEY } from '../gateways/relay/overlay.ts';
import type { DescribeContext, Description } from '../plugins/author/index.ts';
import { readDescribed } from '../plugins/descriptor/read-descriptor.ts';
import type { Activity } from '../plugins/plugin.ts';
import type { Contract } from '../schema/contract.ts';
import { parseWithDigits, writeWithDigits } from '../schema/digits.ts';
import { type Located, References } from '../schema/reading/references.ts';
import { schemaOfTypes } from './cures.ts';
import { type ContractSource, type Count, type Lead, type SchemaStart, updated } from './source.ts';
import { memberOf, membersOf } from './written-schemas.ts';

type McpMemo = NonNullable<ReturnType<typeof describeTools>['memo']>;

const PARAMETER_PLACES: ReadonlyMap<string, string> = new Map(
  Object.entries({ path: 'path', query: 'query', headers: 'header', cookies: 'cookie' }),
);

const MAX_REFERENCE_HOPS = 32;

/** Describes each value of a sequence, which a payload has as a list. */
const ITEM_SCHEMA = 'itemSchema';

/** A gateway as it serves. */
export interface Gateway<Config extends RelayConfig, Plans extends RelayMemo<unknown>> {
  readonly ctx: DescribeContext<Config, Plans>;
  readonly file: string;
  readonly prefix: string;
}

function planOf<Plan>({ ctx, prefix }: Gateway<RelayConfig, RelayMemo<Plan>>, activity: string): Plan & { id: string } {
  return ctx.memo!.plans[activity.slice(prefix.length)]!;
}

/** The context in which only these activities are learned. */
function narrowed<Config extends RelayConfig, Plans extends RelayMemo<unknown>>(
  gateway: Gateway<Config, Plans>,
  only: readonly string[] | undefined,
): DescribeContext<Config, Plans> {
  const { ctx } = gateway;
  const include = only?.map((activity) => planOf(gateway, activity)?.id ?? '*');
  return include ? { ...ctx, config: { ...ctx.config, include } } : ctx;
}

function contractsIn(description: Description, reader: { file: string; prefix: string }): Map<string, Contract> {
  const { activities } = readDescribed(writeWithDigits(description), reader);
  return new Map(activities.map((json) => JSON.parse(json) as Activity).map(({ name, contract }) => [name, contract]));
}

/** JSONPath, unlike a pointer, tells an index from a name. */
function keysIn(document: unknown, pointer: string): Keys {
  let value = document;
  return pointerKeys(pointer).map((key) => {
    const isIndex = Array.isArray(value);
    value = (value as JsonObject)[key];
    return isIndex ? Number(key) : key;
  });
}

/** `listed` is the JSON of `{ tools }`, with the overlays applied. */
export function mcpSource(gateway: Gateway<RelayConfig, McpMemo>, listed: string): ContractSource {
  const document = parseWithDigits(listed) as { tools: { name: string }[] };
  return {
    leadOf({ activity, role, path }) {
      const index = document.tools.findLastIndex((tool) => fieldOf(tool, 'name') === planOf(gateway, activity).id);
      if (index < 0) return 'The server no longer lists this tool.';
      const keys = pointerKeys(path);
      if (role === 'output' && keys.shift() !== 'structuredContent')
        return "A tool's schema does not describe this part.";
      const tool = { value: document.tools[index], uri: undefined, pointer: `/tools/${index}` };
      if (role === 'output' && !isObject(fieldOf(tool.value, 'outputSchema')))
        return { place: tool, declare: (types) => ({ outputSchema: schemaOfTypes(types, '2020-12') }) };
      const pointer = `${tool.pointer}/${role}Schema`;
      const references = new References({ value: document, uri: undefined, pointer, dialect: '2020-12' });
      return [{ schema: references.root, keys, references }];
    },
    async contractsAfter(updates, only) {
      const { tools } = updated(new Map([[undefined, document]]), updates).get(undefined) as typeof document;
      return contractsIn(describeTools(tools, narrowed(gateway, only)), gateway);
    },
    targetOf({ pointer }) {
      const [, index, ...keys] = keysIn(document, pointer);
      return { target: jsonPathOf(keys, `$.tools[?@.name == ${quoted(document.tools[index as number]!.name)}]`) };
    },
  };
}

/** A copy in which YAML's aliases share no node, since an overlay's target changes only one of their places. */
function treeOf(content: unknown): unknown {
  return parseWithDigits(writeExactly(content));
}

/** Keeps each file as the overlays leave it, before a document changes its references. */
class KeepingSource extends Source {
  readonly files = new Map<string | undefined, unknown>();

  override async overlaid(uri: string, parsed: unknown): Promise<unknown> {
    const content = await super.overlaid(uri, parsed);
    if (!(content instanceof Error)) this.files.set(uri, treeOf(content));
    return content;
  }
}

/** Gives files that have had their overlays already. */
class TrialSource extends Source {
  readonly #files: ReadonlyMap<string | undefined, unknown>;

  constructor(ctx: DescribeContext<OpenApiConfig>, files: ReadonlyMap<string | undefined, unknown>) {
    super({ ...ctx, config: { ...ctx.config, overlay: undefined } });
    this.#files = files;
  }

  override async read(uri: string): Promise<Buffer> {
    return Buffer.from(writeExactly(this.#files.get(uri) ?? null));
  }
}

export async function openApiSource(gateway: Gateway<OpenApiConfig, Memo>): Promise<ContractSource> {
  const source = new KeepingSource(gateway.ctx);
  const { dialect, contents } = await Document.load(source);
  const { files } = source;
  // The document has worked out which file each reference names.
  const open = (uri: string): unknown => (files.has(uri) ? treeOf(contents.get(uri)) : undefined);
  const references = new References({ value: open(source.uri), uri: source.uri, pointer: '', dialect }, open);
  return {
    leadOf: (count) => new WrittenOperation(references, planOf(gateway, count.activity)).leadOf(count),
    async contractsAfter(updates, only) {
      const ctx = narrowed(gateway, only);
      return contractsIn(await learn(new TrialSource(ctx, updated(files, updates)), ctx), gateway);
    },
    targetOf: ({ uri, pointer }) => ({
      target: jsonPathOf(keysIn(files.get(uri), pointer)),
      ...(uri !== source.uri && { [FILE_KEY]: source.relative(uri!) }),
    }),
  };
}

/** Finds where the parts of an operation's input and output are written. */
class WrittenOperation {
  readonly #references: References;
  readonly #plan: Memo['plans'][string];
  readonly #item: Located;
  readonly #operation: Located;

  constructor(references: References, plan: Memo['plans'][string]) {
    const [, method = '', path = ''] = /^(\S+) (.*)$/s.exec(plan.id) ?? [];
    this.#references = references;
    this.#plan = plan;
    this.#item = this.#member(this.#member(references.root, 'paths'), path);
    const usual = this.#member(this.#item, method.toLowerCase());
    this.#operation = usual.value ? usual : this.#member(memberOf(this.#item, 'additionalOperations'), method);
  }

  leadOf(count: Count): Lead {
    if (!isObject(this.#operation.value)) return 'The document no longer has this operation.';
    const [part = '', ...keys] = pointerKeys(count.path);
    if (count.role === 'output')
      return part === 'body' ? this.#starts(this.#answers(), keys) : 'The document does not describe this part.';
    if (part === 'body' && keys.length === 0 && count.kind === 'unknown') return 'The operation takes no body.';
    if (part === 'body') return this.#body(count, keys);
    const place = PARAMETER_PLACES.get(part);
    if (place === undefined) return 'A request has only path, query, headers, cookies and body: correct the caller.';
    const whole = this.#parameters().findLast(({ value }) => fieldOf(value, 'in') === 'querystring');
    if (whole && place === 'query') return this.#starts([this.#schemaOf(whole, () => true)], keys);
    if (keys.length > 0) return this.#parameter(count, place, keys);
    return `The operation has no ${place} parameters, so their names are not counted. Declare one in an overlay.`;
  }

  #answers(): Located[] {
    const responses = this.#member(this.#operation, 'responses');
    const successes = Object.keys(responses.value ?? {}).filter((status) => /^(?:2..|304)$/.test(status));
    return successes.map((status) => {
      const response = this.#member(responses, status);
      return this.#schemaOf(response, (type) => isJsonType(type) || isSequenceType(type) || type === '*/*');
    });
  }

  #body(count: Count, keys: readonly string[]): Lead {
    if (this.#item.dialect === 'openapi-2.0') {
      const body = this.#parameters().findLast(({ value }) => fieldOf(value, 'in') === 'body');
      return body ? this.#starts([memberOf(body, 'schema')], keys) : this.#parameter(count, 'formData', keys);
    }
    const body = this.#member(this.#operation, 'requestBody');
    return this.#starts([this.#schemaOf(body, (type) => type === this.#plan.body?.mediaType)], keys);
  }

  #parameter({ kind }: Count, place: string, [name = '', ...keys]: readonly string[]): Lead {
    const folded = (text: unknown): unknown => (place === 'header' ? String(text).toLowerCase() : text);
    const declared = this.#parameters().findLast(
      ({ value }) => fieldOf(value, 'in') === place && folded(fieldOf(value, 'name')) === folded(name),
    );
    const { dialect } = this.#item;
    const isSwagger = dialect === 'openapi-2.0';
    if (declared) {
      const written = String(fieldOf(declared.value, 'name'));
      if (written !== name) return `The document spells it ${written}: correct the caller.`;
      if (kind === 'unknown' && keys.length === 0) return [];
      return this.#starts([isSwagger ? declared : this.#schemaOf(declared, () => true)], keys);
    }
    if (kind !== 'unknown' || keys.length > 0) return [];
    if (place === 'path') return 'The path has no such placeholder: correct the caller.';
    const declare = (types: readonly string[]): JsonObject => {
      const schema = schemaOfTypes(types, dialect);
      return { parameters: [{ name, in: place, ...(isSwagger ? schema : { schema }) }] };
    };
    return { place: this.#operation, declare };
  }

  #parameters(): Located[] {
    const lists = [this.#item, this.#operation].map((holder) => memberOf(holder, 'parameters'));
    return lists.flatMap(membersOf).map((parameter) => this.#followed(parameter));
  }

  /** Of a response, a request body or a parameter. */
  #schemaOf(holder: Located, isWanted: (mediaType: string) => boolean): Located {
    const content = memberOf(holder, 'content');
    const types = Object.keys(content.value ?? {});
    const mediaType = types.find(isWanted) ?? types.find((type) => type.includes('*'));
    const media = mediaType === undefined ? holder : this.#member(content, mediaType);
    return memberOf(media, fieldOf(media.value, ITEM_SCHEMA) === undefined ? 'schema' : ITEM_SCHEMA);
  }

  #starts(schemas: readonly Located[], keys: readonly string[]): SchemaStart[] {
    return schemas.map((schema) => ({
      schema,
      keys: schema.pointer.endsWith(`/${ITEM_SCHEMA}`) ? keys.slice(1) : keys,
      references: this.#references,
    }));
  }

  #member(holder: Located, key: string): Located {
    return this.#followed(memberOf(holder, key));
  }

  #followed(start: Located): Located {
    let place = start;
    for (let hops = 0; hops < MAX_REFERENCE_HOPS; hops++) {
      const reference = valueAt(place.value, '/$ref');
      if (typeof reference !== 'string') break;
      try {
        place = this.#references.resolve(reference, place);
      } catch {
        return { ...place, value: undefined };
      }
    }
    return place;
  }
}
