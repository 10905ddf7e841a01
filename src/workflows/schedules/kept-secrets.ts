import { writeJson } from '../../envelope/exact-json.ts';
import { MASK, maskFrom, sourceOf } from '../../resources/masks.ts';
import { childPointer, valueAt } from '../../schema/pointer.ts';
import { refuse } from '../temporal-requests.ts';

/** An input that was read and sent back has a mask where each secret was. A secret left so keeps its value. */
export function withSecretsKept(input: unknown, shown: unknown, stored: unknown): unknown {
  /** `from` is where the value at `pointer` stood before. */
  function kept(given: unknown, pointer: string, from: string): unknown {
    const source = sourceOf(given);
    if (source !== undefined && valueAt(shown, pointer) !== given) {
      if (valueAt(shown, source) === MASK) return valueAt(stored, source);
      refuse('bad-request', `${pointer} keeps the secret at ${source}, where the schedule has none; give the value`);
    }
    if (given === MASK && valueAt(shown, from) === MASK) return valueAt(stored, from);
    if (typeof given !== 'object' || given === null) return given;
    const keptAt = (member: unknown, key: string | number, oldKey = key): unknown =>
      kept(member, childPointer(pointer, key), childPointer(from, oldKey));
    if (!Array.isArray(given))
      return Object.fromEntries(Object.entries(given).map(([key, member]) => [key, keptAt(member, key)]));

    const before = valueAt(shown, from);
    if (!Array.isArray(before) || !hasMask(before)) return given.map((item, index) => keptAt(item, index));
    const origins = originsOf(given, before);
    return given.map((item, index) => {
      const origin = hasMask(item) ? origins[index] : index;
      if (origin !== undefined) return keptAt(item, index, origin);
      const remedy = `give the value, or write ${maskFrom('')} and the JSON Pointer that the secret had`;
      return refuse('bad-request', `${pointer}/${index} keeps a secret, but of which item is not clear; ${remedy}`);
    });
  }
  return kept(input, '', '');
}

/** The place that each item had before its list was edited, where that can be told from what was shown. */
function originsOf(list: readonly unknown[], before: readonly unknown[]): (number | undefined)[] {
  const texts = before.map((item) => writeJson(item));
  const places = new Map<string, number | undefined>();
  for (const [index, text] of texts.entries()) places.set(text, places.has(text) ? undefined : index);
  const given = list.map((item) => writeJson(item));
  const hasMoved =
    list.length < before.length || given.some((text, index) => text !== texts[index] && places.has(text));
  return given.map((text, index) => places.get(text) ?? (hasMoved || index >= before.length ? undefined : index));
}

function hasMask(value: unknown): boolean {
  return value === MASK || (typeof value === 'object' && value !== null && Object.values(value).some(hasMask));
}
