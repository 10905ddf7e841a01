// Adds to a YAML or JSON file by inserting text, so that its comments and layout stay as they are.
import { isDeepStrictEqual } from 'node:util';
import stripJsonComments from 'strip-json-comments';
import {
  Document,
  isAlias,
  isCollection,
  isMap,
  isPair,
  isScalar,
  type Node,
  parseDocument,
  type Range,
  visit,
} from 'yaml';
import { Refusal } from '../common/problem.ts';

type Keys = readonly (string | number)[];

/** A value as YAML, in which the collections from `flowDepth` down stand on one line. */
export function yamlOf(value: unknown, flowDepth = Infinity): string {
  // A reader of YAML 1.1 must not take a field called `no` for false, nor `<<` for a merge.
  const yaml = new Document(value, { aliasDuplicateObjects: false, compat: 'yaml-1.1' });
  visit(yaml, {
    Scalar(_key, node) {
      if (node.value === '<<') node.type = 'QUOTE_DOUBLE';
    },
    Collection(_key, node, path) {
      node.flow = path.filter(isCollection).length >= flowDepth;
    },
  });
  return yaml.toString({ lineWidth: 0 });
}

/** The text of one file, and its edits. A path that leads through an alias edits the anchor. */
export class EditedText {
  readonly file: string;
  readonly #isJson: boolean;
  readonly #lineEnd: string;
  #text: string;

  constructor(file: string, text: string) {
    this.file = file;
    this.#isJson = /\.jsonc?$/i.test(file);
    this.#lineEnd = text.includes('\r\n') ? '\r\n' : '\n';
    this.#text = text.replaceAll('\r\n', '\n');
  }

  get text(): string {
    return this.#text.replaceAll('\n', this.#lineEnd);
  }

  /** Undefined if there is nothing at the path. */
  get(keys: Keys): unknown {
    const yaml = this.#parse();
    return nodeAt(yaml, keys)?.toJS(yaml, { maxAliasCount: -1 });
  }

  /** Adds a key to the mapping at a path or, given no key, an item to the list there. */
  add(keys: Keys, key: string | undefined, value: unknown, style: 'flow' | 'block' = 'flow'): void {
    const holder = nodeAt(this.#parse(), keys);
    if (!isCollection(holder) || isMap(holder) === (key === undefined)) throw this.#refusal(keys);
    const entry = key === undefined ? [value] : { [key]: value };
    const nodes = holder.items.flatMap((item) =>
      isPair(item) ? [item.key, item.value ?? item.key] : [item],
    ) as Node[];
    const [start, end] = holder.range as Range;
    const [first, last] = [nodes[0]?.range?.[0], nodes.at(-1)?.range?.[1]];
    const inline = this.#inline(entry).slice(1, -1).trim();
    if (first === undefined || last === undefined) this.#replace(end - 1, end - 1, inline);
    else if (!holder.flow) this.#addLines(yamlOf(entry, style === 'flow' ? 1 : Infinity), start, last);
    else if (!this.#text.slice(start, first).includes('\n')) this.#replace(last, last, `, ${inline}`);
    else {
      // A comment stays on the line of the entry that it is about.
      const [rest, comment = ''] = /^(?:[ \t]*,?([ \t]+(?:#|\/\/).*))?/.exec(this.#text.slice(last))!;
      this.#replace(last, last + rest.length, `,${comment}\n${/^\s*/.exec(this.#lineUpTo(first))![0]}${inline}`);
    }
    this.#check([...keys, key ?? holder.items.length], value);
  }

  /** Replaces the single value at a path. */
  set(keys: Keys, value: unknown): void {
    const node = nodeAt(this.#parse(), keys);
    if (!isScalar(node)) throw this.#refusal(keys);
    const [start, end] = node.range as Range;
    const gap = /\s/.test(this.#text[start - 1] ?? '') ? '' : ' ';
    this.#replace(start, end, gap + this.#inline(value) + (this.#text[end] === '#' ? ' ' : ''));
    this.#check(keys, value);
  }

  /** After the line on which a block collection ends, at the column where it starts. */
  #addLines(lines: string, start: number, end: number): void {
    if (!this.#text.endsWith('\n')) this.#text += '\n';
    const at = this.#text.indexOf('\n', this.#text.slice(0, end).replace(/\n[ \t]*$/, '').length) + 1;
    this.#replace(at, at, lines.replace(/^(?=.)/gm, ' '.repeat(this.#lineUpTo(start).length)));
  }

  #inline(value: unknown): string {
    return this.#isJson ? JSON.stringify(value, undefined, 1).replace(/\n */g, ' ') : yamlOf(value, 0).trim();
  }

  #parse(): Document {
    const source = this.#isJson ? stripJsonComments(this.#text, { trailingCommas: true }) : this.#text;
    return parseDocument(source, { merge: true });
  }

  #lineUpTo(offset: number): string {
    return this.#text.slice(this.#text.slice(0, offset).lastIndexOf('\n') + 1, offset).replace(/^\uFEFF/, '');
  }

  #replace(start: number, end: number, text: string): void {
    this.#text = this.#text.slice(0, start) + text + this.#text.slice(end);
  }

  #check(keys: Keys, value: unknown): void {
    if (this.#parse().errors.length > 0 || !isDeepStrictEqual(this.get(keys), value)) throw this.#refusal(keys);
  }

  #refusal(keys: Keys): Refusal {
    const remedy = 'Nothing was written. Leave out --write, and make the change by hand.';
    return new Refusal([{ file: this.file, message: `${keys.join('.') || 'The file'} cannot be edited`, remedy }]);
  }
}

function nodeAt(yaml: Document, keys: Keys): Node | undefined {
  const resolved = (node: unknown): unknown => (isAlias(node) ? node.resolve(yaml) : node);
  const childOf = (node: unknown, key: string): unknown => {
    if (!isMap(node)) return isCollection(node) ? resolved(node.items[Number(key)]) : undefined;
    const own = node.items.find((pair) => isScalar(pair.key) && String(pair.key.value) === key);
    if (own) return resolved(own.value);
    const merged = resolved(node.items.find((pair) => isScalar(pair.key) && pair.key.source === '<<')?.value);
    const bases = isCollection(merged) && !isMap(merged) ? merged.items.map(resolved) : [merged];
    return bases.map((base) => childOf(base, key)).find(Boolean);
  };
  return keys.reduce<unknown>((node, key) => childOf(node, String(key)), yaml.contents) as Node | undefined;
}
