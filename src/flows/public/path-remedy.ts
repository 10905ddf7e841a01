import { capturesOf, isValidPath, segmentsOf } from './pattern.ts';

/** What to do about a path that is not valid. Most come from the habits of another router. */
export function pathRemedy(path: string): string {
  const mended = path.replace(/(?<=^|\/):(\w+)/g, '{$1}');
  if (isValidPath(mended)) return `A capture stands in braces: write "${mended}".`;
  if (path.includes('://')) return 'Write only what follows /connect/<tenant>/ in the address.';
  if (path.includes('?')) return 'Remove the ? and what follows it. Steps read the query as <trigger>.query.';
  if (path.includes('*')) return 'There are no wildcards: capture each segment, as in files/{folder}/{name}.';
  const repeated = capturesOf(mended).find((name, index, names) => names.indexOf(name) < index);
  if (repeated !== undefined) return `Rename one of the captures {${repeated}}.`;
  const odd = segmentsOf(mended).find((segment) => segment === '' || !isValidPath(segment));
  if (!odd) return 'Remove the doubled slash.';
  if (/[{}]/.test(odd))
    return `Replace ${odd} by a capture that is the whole segment and an identifier, as in {cardId}.`;
  return `Replace "${odd}": a literal holds no space, # or %, starts with no colon, and is not . or .. alone.`;
}
