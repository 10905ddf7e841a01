import type { CountWordsInput, CountWordsOutput, SlugifyInput, SlugifyOutput } from './types.gen.ts';

export function Slugify({ text, maxLength }: SlugifyInput): SlugifyOutput {
  const unaccented = text.normalize('NFKD').replace(/(?<=\p{Script=Latin})\p{Mark}+/gu, '');
  const words =
    unaccented
      .normalize('NFC')
      .toLowerCase()
      .match(/[\p{Letter}\p{Mark}\p{Number}]+/gu) ?? [];
  return { slug: Array.from(words.join('-')).slice(0, maxLength).join('').replace(/-$/, '') };
}

export function CountWords({ text, top }: CountWordsInput): CountWordsOutput {
  const counts = new Map<string, number>();
  const words = text.toLowerCase().match(/[\p{Letter}\p{Mark}\p{Number}]+(?:['’]\p{Letter}+)*/gu) ?? [];
  for (const word of words) counts.set(word, (counts.get(word) ?? 0) + 1);
  const ranked = Array.from(counts, ([word, count]) => ({ word, count })).sort((a, b) => b.count - a.count);
  const sentences = text.split(/\p{Sentence_Terminal}(?:\s|$)/u).filter((part) => /\p{Letter}/u.test(part));
  return { words: words.length, sentences: sentences.length, frequent: ranked.slice(0, top) };
}
