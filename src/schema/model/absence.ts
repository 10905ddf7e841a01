import type { Field } from './node.ts';

/** What a field reads as when the payload lacks it. A `zero` is null, `""`, 0, false, `[]` or `{}`. */
export type Absence =
  { readonly kind: 'error' | 'missing' } | { readonly kind: 'default' | 'zero'; readonly value: unknown };

/** The table of missing fields. Its first row that applies decides. */
export function absenceOf({ node, required, conditional }: Field, relay: boolean): Absence {
  const fallback = node.traits.default;
  if (required) return fallback ? { kind: 'default', value: fallback.value } : { kind: 'error' };
  if (relay || node.traits.explicitPresence || conditional) return { kind: 'missing' };
  if (fallback) return { kind: 'default', value: fallback.value };
  return node.zero ? { kind: 'zero', value: node.zero.value } : { kind: 'missing' };
}
