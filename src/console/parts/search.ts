/** Those that hold every word of the query in their name or text. Matches in the name come first. */
export function search<Item extends { name: string }>(
  items: readonly Item[],
  query: string,
  textOf: (item: Item) => string,
): Item[] {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  if (words.length === 0) return [...items];
  const whole = words.join('');
  const ranks: Item[][] = [[], [], [], []];
  for (const item of items) {
    const name = item.name.toLowerCase();
    const text = `${name} ${textOf(item).toLowerCase()}`;
    const tests = [
      name === whole,
      name.startsWith(whole),
      words.every((word) => name.includes(word)),
      words.every((word) => text.includes(word)),
    ];
    ranks[tests.indexOf(true)]?.push(item);
  }
  return ranks.flat();
}
