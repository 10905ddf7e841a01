/** Works through the items in order, on at most `lanes` of them at a time. */
export async function inLanes<Item>(lanes: number, items: Item[], work: (item: Item) => Promise<void>): Promise<void> {
  // One iterator for all lanes, so that each item is taken once.
  const untaken = items.values();
  const lane = async (): Promise<void> => {
    for (const item of untaken) await work(item);
  };
  await Promise.all(Array.from({ length: lanes }, lane));
}
