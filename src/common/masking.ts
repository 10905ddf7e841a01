// The mask, and the replacement of known secrets in text. schema/secrets.ts finds a payload's secrets by position.
import { isObject } from './json.ts';
import { MAX_TEXT_LENGTH } from './limits.ts';
import { remember } from './memo.ts';

export const MASK = '***';

/** Masking a shorter value would garble every text that happens to contain it, and hide nothing. */
const SHORTEST_SECRET = 4;

/** `console.log` shows this much of a string inside an object, and breaks it at its line ends. */
const PRINTED_LENGTH = 10_000;
const SHORTEST_LINE = 12;

/** Up to this many forms, one search for each is quicker than an index. */
const FEW_FORMS = 50;

/** An error is cut to a length in this range, perhaps in the middle of a long secret, whose head then stays in it. */
const CUT_TEXT = { shortest: 2000, longest: 20_000 };
const HEAD_LENGTH = 16;

/** Makes a plugin's text fit to show: without its secrets, and of bounded size. */
export function redact(text: string, secrets: readonly string[]): string {
  return cutShort(secrets.length === 0 ? text : new TextMasker(formsOf(secrets)).maskText(text));
}

/** A copy of a value as plain JSON with every string, number and key redacted. Errors keep their message and stack. */
export function redactValue(value: unknown, secrets: readonly string[]): unknown {
  const masker = new TextMasker(formsOf(secrets));
  const json = JSON.stringify(value, (_key, member: unknown) => {
    if (typeof member === 'string' || typeof member === 'bigint') return cutShort(masker.maskText(String(member)));
    return member instanceof Error ? { type: member.name, message: member.message, stack: member.stack } : member;
  }) as string | undefined;
  return masker.maskIn(JSON.parse(json ?? 'null'), (text) => text);
}

/** The forms that secrets usually leak in, in the order in which to replace them. */
export function formsOf(secrets: readonly string[]): string[] {
  const worthMasking = secrets.filter(({ length }) => length >= SHORTEST_SECRET);
  const longestFirst = worthMasking.flatMap(piecesOf).sort((a, b) => b.length - a.length);
  const forms = longestFirst.flatMap((secret) => {
    const inUrl = encodeURIComponent(Buffer.from(secret).toString());
    return [secret, JSON.stringify(secret).slice(1, -1), secret.replaceAll('\\', '\\\\'), inUrl];
  });
  return [...new Set([...forms, ...worthMasking.flatMap(base64Of)])];
}

/** Replaces what `formsOf` gives. A search takes time by the length of the text, however many forms there are. */
export class TextMasker {
  /** Each form, with its place in the order of replacement. */
  readonly #order: ReadonlyMap<string, number>;
  #lengthsByStart: Map<string, Set<number>> | undefined;
  #byHead: Map<string, string[]> | undefined;

  constructor(forms: readonly string[]) {
    this.#order = new Map(forms.map((form, index) => [form, index]));
  }

  maskText(text: string): string {
    return this.#formsIn(text).reduce((rest, form) => rest.replaceAll(form, MASK), text);
  }

  /** A copy of JSON data, whose strings may have been cut short. A number or a key is masked only as a whole. */
  maskIn(value: unknown, inString = (text: string) => this.#maskCutText(text)): unknown {
    if (this.#order.size === 0) return value;
    if (typeof value === 'string') return inString(value);
    if (typeof value === 'number' || typeof value === 'bigint') return this.#order.has(String(value)) ? MASK : value;
    if (Array.isArray(value)) return value.map((item) => this.maskIn(item, inString));
    if (!isObject(value)) return value;
    return Object.fromEntries(
      Object.entries(value).map(([key, member]) => [this.#order.has(key) ? MASK : key, this.maskIn(member, inString)]),
    );
  }

  #maskCutText(whole: string): string {
    let text = this.maskText(whole);
    if (whole.length < CUT_TEXT.shortest || whole.length > CUT_TEXT.longest) return text;
    const byHead = (this.#byHead ??= indexByHead(this.#order.keys()));
    for (let at = 0; at + HEAD_LENGTH <= text.length; at++) {
      const forms = byHead.get(text.slice(at, at + HEAD_LENGTH));
      if (!forms) continue;
      const shown = forms.reduce((longest, form) => Math.max(longest, sharedLength(form, text, at)), 0);
      text = text.slice(0, at) + MASK + text.slice(at + shown);
    }
    return text;
  }

  #formsIn(text: string): string[] {
    if (this.#order.size <= FEW_FORMS) return [...this.#order.keys()];
    const lengthsByStart = (this.#lengthsByStart ??= indexByStart(this.#order.keys()));
    const found = new Set<string>();
    for (let at = 0; at + SHORTEST_SECRET <= text.length; at++) {
      for (const length of lengthsByStart.get(text.slice(at, at + SHORTEST_SECRET)) ?? []) {
        if (this.#order.has(text.slice(at, at + length))) found.add(text.slice(at, at + length));
      }
    }
    return [...found].sort((a, b) => this.#order.get(a)! - this.#order.get(b)!);
  }
}

function indexByStart(forms: Iterable<string>): Map<string, Set<number>> {
  const index = new Map<string, Set<number>>();
  for (const form of forms) remember(index, form.slice(0, SHORTEST_SECRET), () => new Set<number>()).add(form.length);
  return index;
}

function indexByHead(forms: Iterable<string>): Map<string, string[]> {
  const index = new Map<string, string[]>();
  for (const form of forms) {
    if (form.length > HEAD_LENGTH) remember(index, form.slice(0, HEAD_LENGTH), () => []).push(form);
  }
  return index;
}

/** How much of a form's beginning stands at a place in a text. */
function sharedLength(form: string, text: string, at: number): number {
  let length = 0;
  while (length < form.length && form[length] === text[at + length]) length += 1;
  return length;
}

function cutShort(text: string): string {
  return text.length > MAX_TEXT_LENGTH ? `${text.slice(0, MAX_TEXT_LENGTH)}… (cut short)` : text;
}

function piecesOf(secret: string): string[] {
  const lines = secret.slice(0, PRINTED_LENGTH).split(/\r?\n/);
  return [secret, ...lines.filter((line) => line !== secret && line.trim().length >= SHORTEST_LINE)];
}

/**
 * A secret's base64, whole and as it stands in that of a longer text such as `user:password`. There it may begin at any
 * of three offsets, and the characters at its two ends depend on its neighbours too.
 */
function base64Of(secret: string): string[] {
  const bytes = Buffer.from(secret);
  const within = [0, 1, 2].map((offset) => {
    const encoded = Buffer.concat([Buffer.alloc(offset), bytes]).toString('base64');
    return encoded.slice(Math.ceil((offset * 4) / 3), Math.floor(((offset + bytes.length) * 4) / 3));
  });
  const forms = [bytes.toString('base64'), ...within];
  return forms.flatMap((form) => [form, form.replaceAll('+', '-').replaceAll('/', '_')]);
}
