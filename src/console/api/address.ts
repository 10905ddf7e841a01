type Query = Record<string, string | number | undefined>;

/** Writes a path, in which each value is one segment whatever it holds. */
export function path(fixed: TemplateStringsArray, ...values: string[]): string {
  return String.raw(fixed, ...values.map(encodeURIComponent));
}

/** Empty values are left out. */
export function withQuery(address: string, query: Query): string {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== '');
  const search = new URLSearchParams(given.map(([key, value]) => [key, String(value)])).toString();
  return search ? `${address}?${search}` : address;
}
