import type { SchemaNode } from '../../model/node.ts';
import { complaintAboutRepeats } from '../duplicates.ts';
import { decodeMember, giveUpUnless, type Writing } from './members.ts';
import { withinLimits } from './source.ts';

/** Code that returns the list `w` decoded. The list is copied only once an item changes. */
export function arrayCode({ array, rules }: SchemaNode, writing: Writing): string {
  const item = (node: SchemaNode, index: string): string => `
    let x = w[${index}];
    if (!${writing.scalars.accepts(node, 'x')}) {
      ${decodeMember(node, 'x', index, writing)}
      if (o === w) o = [...w];
      o[${index}] = x;
    }`;
  const unique = rules.uniqueItems ? [`!${writing.source.use(complaintAboutRepeats)}(o)`] : [];
  return `
    ${giveUpUnless(withinLimits('w.length', rules.minItems, rules.maxItems), writing)}
    let o = w;
    ${array.prefix.map((node, index) => `if (w.length > ${index}) {${item(node, String(index))}}`).join('\n')}
    for (let i = ${array.prefix.length}; i < w.length; i++) {${item(array.rest, 'i')}}
    ${giveUpUnless(unique, writing)}
    return o;`;
}
