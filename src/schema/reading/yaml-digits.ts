import { type Document, visit } from 'yaml';
import { numberWrittenAs } from '../digits.ts';

/** Makes a bigint of each integer that the parser has rounded. Gives whether there was one. */
export function restoreDigits(yaml: Document): boolean {
  let hasRestored = false;
  visit(yaml, {
    Scalar(_key, node) {
      if (typeof node.value !== 'number' || node.source === undefined) return;
      node.value = numberWrittenAs(node.source.replaceAll('_', ''), node.value);
      hasRestored ||= typeof node.value === 'bigint';
    },
  });
  return hasRestored;
}
