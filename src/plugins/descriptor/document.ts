import { readFileSync, statSync } from 'node:fs';
import stripJsonComments from 'strip-json-comments';
import {
  type Document as YamlDocument,
  isAlias,
  isCollection,
  isMap,
  isNode,
  isScalar,
  isSeq,
  LineCounter,
  type Node,
  parseDocument,
  type Scalar,
  visit,
  type YAMLError,
} from 'yaml';
import { MAX_DOCUMENT_BYTES } from '../../common/limits.ts';
import { type Location, Refusal } from '../../common/problem.ts';
import { formatBytes } from '../../common/quantities.ts';
import { restoreDigits } from '../../schema/reading/yaml-digits.ts';

/** Reusing one anchor in every activity is ordinary; only aliases that multiply each other reach this. */
const MAX_ALIAS_COUNT = 10_000;

export type Path = readonly PropertyKey[];

/** Parsed data that can say where each of its parts was written. */
export interface Document {
  readonly value: unknown;
  /** The same with bigints, if `value` has rounded an integer. Schemas are read from this. */
  readonly exact?: unknown;
  /**
   * Where the key at the end of the path stands, or the nearest one above it that exists. Given `within`, a position
   * in the text that is the key's value, it is where that stands.
   */
  locate(path: Path, within?: number): Location;
  /** Whether a part of a YAML document is written as JSON. */
  isPastedJson?(path: Path): boolean;
}

export interface FileDocument extends Document {
  /** A scalar as it was typed, before YAML made `1.10` the number 1.1. */
  typedAs(path: Path): string | undefined;
}

/** A syntax error, or text that YAML reads otherwise than its writer meant. The message never quotes it: it may be a secret. */
interface SyntaxFault {
  readonly offset: number;
  readonly message: string;
  readonly remedy: string;
}

export class MissingFile extends Refusal {}

/** Reads a YAML or JSON file. JSON may have comments and trailing commas, as editors allow. */
export function readDocument(file: string): FileDocument {
  const text = readText(file).replace(/\r\n?/g, '\n');
  const isJson = /\.jsonc?$/i.test(file);
  const lines = new LineCounter();
  const source = isJson ? stripJsonComments(text, { trailingCommas: true }) : text;
  const yaml = parseDocument(source, { lineCounter: lines, merge: true, prettyErrors: false });

  const locationOf = (offset: number): Location => {
    const { line, col } = lines.linePos(offset);
    return { file, line, column: col };
  };
  const fault = firstSyntaxFault(yaml, source, isJson ? 'JSON' : 'YAML');
  if (fault) throw new Refusal([{ ...locationOf(fault.offset), message: fault.message, remedy: fault.remedy }]);

  const resolved = (node: unknown): unknown => (isAlias(node) ? node.resolve(yaml) : node);
  const mergedChildOf = (node: unknown, segment: string): ReturnType<typeof childOf> => {
    const own = childOf(node, segment);
    if (own || !isMap(node)) return own;
    const merged = resolved(node.items.find(({ key }) => isScalar(key) && key.source === '<<')?.value);
    return (isSeq(merged) ? merged.items : [merged])
      .map((each) => mergedChildOf(resolved(each), segment))
      .find(Boolean);
  };
  const nodeAt = (path: Path): unknown =>
    path.reduce<unknown>((holder, key) => resolved(childOf(holder, String(key))?.value), yaml.contents);
  return {
    value: valueOf(yaml, file),
    exact: restoreDigits(yaml) ? valueOf(yaml, file) : undefined,
    locate(path, within) {
      let node: unknown = yaml.contents;
      let offset = yaml.contents?.range[0] ?? 0;
      for (const segment of path) {
        const child = mergedChildOf(resolved(node), String(segment));
        if (!child) break;
        offset = child.label.range?.[0] ?? offset;
        node = child.value;
      }
      return locationOf(within !== undefined && isScalar(node) ? offsetIn(node, within, source) : offset);
    },
    isPastedJson: (path) => hasQuotedKeys(nodeAt(path)) && !hasQuotedKeys(yaml.contents),
    typedAs(path) {
      const node = nodeAt(path);
      return isScalar(node) && node.value !== null ? node.source : undefined;
    },
  };
}

/** Where a scalar's character stands in the source. If escapes or folded lines have moved it, gives the scalar's start. */
function offsetIn({ value, range }: Scalar, within: number, source: string): number {
  const [start = 0, end = 0] = range ?? [];
  const found = source.slice(start, end).indexOf(String(value).slice(0, within + 1));
  return found < 0 ? start : start + found + within;
}

function hasQuotedKeys(node: unknown): boolean {
  return isMap(node) && node.items.every(({ key }) => isScalar(key) && key.type === 'QUOTE_DOUBLE');
}

function childOf(node: unknown, segment: string): { label: Node; value: unknown } | undefined {
  if (isSeq(node)) {
    const item = node.items[Number(segment)];
    return isNode(item) ? { label: item, value: item } : undefined;
  }
  const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && String(key.value) === segment) : undefined;
  return pair && isNode(pair.key) ? { label: pair.key, value: pair.value } : undefined;
}

function readText(file: string): string {
  const stats = statSync(file, { throwIfNoEntry: false });
  if (!stats?.isFile()) throw new MissingFile([{ file, message: 'There is no such file' }]);
  if (stats.size > MAX_DOCUMENT_BYTES) {
    const message = `The file is ${formatBytes(stats.size)}, over the limit of ${formatBytes(MAX_DOCUMENT_BYTES)}`;
    throw new Refusal([{ file, message, remedy: 'Split it into files that refer to each other.' }]);
  }
  const bytes = readFileSync(file);
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch {
    throw new Refusal([{ file, message: 'The file is not UTF-8 text', remedy: 'Save it with the encoding UTF-8.' }]);
  }
}

function valueOf(yaml: YamlDocument, file: string): unknown {
  try {
    return yaml.toJS({ maxAliasCount: MAX_ALIAS_COUNT });
  } catch (error) {
    throw new Refusal([{ file, message: (error as Error).message, remedy: 'Check its anchors and aliases.' }]);
  }
}

/** One fault causes many parser errors, so only the first is reported. */
function firstSyntaxFault(yaml: YamlDocument, text: string, language: string): SyntaxFault | undefined {
  const tags = yaml.warnings.filter(({ code }) => code === 'TAG_RESOLVE_FAILED').map(({ pos }) => tagAt(pos[0]));
  const [error] = yaml.errors;
  const faults = [...tags, ...(error ? [parseFault(error, text, language)] : misreadIn(yaml, text))];
  return faults.sort((one, other) => one.offset - other.offset)[0];
}

function tagAt(offset: number): SyntaxFault {
  const remedy = 'Put the whole value in quotes, as in "!has(card.owner)".';
  return { offset, message: 'YAML reads a value that starts with ! as a tag', remedy };
}

/** What parses without a warning, and loses its meaning. */
function misreadIn(yaml: YamlDocument, text: string): SyntaxFault[] {
  const faults: SyntaxFault[] = [];
  visit(yaml, {
    Scalar(_key, { tag, range }) {
      if (tag === '!') faults.push(tagAt(text.lastIndexOf('!', range![0])));
    },
    Pair(_key, { key }) {
      if (!isCollection(key)) return;
      faults.push({
        offset: key.range![0],
        message: 'A key cannot be a mapping or a list, which is how YAML reads {{ }}',
        remedy: 'There are no templates. In a flow, write the bare expression, as in card.title. Put text in quotes.',
      });
    },
  });
  return faults;
}

function parseFault({ code, message, pos: [offset] }: YAMLError, text: string, language: string): SyntaxFault {
  return {
    offset,
    message: code === 'MULTIPLE_DOCS' ? 'The file holds more than one YAML document' : message,
    remedy:
      pastedRemedy(text) ?? bracketRemedy(message, language) ?? `Correct the ${language} at or just before this place.`,
  };
}

/** Text that was copied from a page brings faults of its own. */
function pastedRemedy(text: string): string | undefined {
  if (text.trimStart().startsWith('```')) return 'Remove the ``` lines around the text.';
  if (/^ *\u00a0|:\u00a0/m.test(text)) return 'The file has no-break spaces where plain ones belong: replace them.';
  return undefined;
}

function bracketRemedy(message: string, language: string): string | undefined {
  if (language !== 'YAML' || !/^Unexpected flow-(?:map|seq)-start at node end/.test(message)) return undefined;
  return 'Inside { } or [ ], put a value that has brackets of its own in quotes, as in "cards/{id}".';
}
