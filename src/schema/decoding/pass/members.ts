import type { SchemaNode } from '../../model/node.ts';
import type { Settings } from '../run.ts';
import { GIVE_UP, prefixDropped } from './runtime.ts';
import type { ScalarTests } from './scalars.ts';
import type { Source } from './source.ts';

/** What the writers of one generated function share. */
export interface Writing {
  readonly source: Source;
  readonly scalars: ScalarTests;
  readonly settings: Settings;
}

export function giveUp({ source }: Writing): string {
  return `throw ${source.use(GIVE_UP)};`;
}

export function giveUpUnless(conditions: readonly string[], writing: Writing): string {
  return conditions.length === 0 ? '' : `if (!(${conditions.join(' && ')})) ${giveUp(writing)}`;
}

export function holdsContainers({ types }: SchemaNode): boolean {
  return types.has('object') || types.has('array');
}

/** Code that replaces a variable, which holds the member at `key`, with its decoded value. */
export function decodeMember(node: SchemaNode, name: string, key: string, { source }: Writing): string {
  const call = `${name} = ${source.call(node, name, 'd + 1')};`;
  if (!holdsContainers(node)) return call;
  const prefix = `${source.use(prefixDropped)}(r, before, ${key});`;
  return `const before = r.dropped.length; ${call} if (r.dropped.length !== before) ${prefix}`;
}
