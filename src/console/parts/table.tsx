import { type ReactNode, useState } from 'react';
import { here, useParameters } from './links.tsx';
import { count } from './quantities.tsx';

/** A long list is drawn this many rows at a time, so that its length costs nothing. */
const ROWS_AT_ONCE = 100;

export interface Column<Row> {
  head: string;
  cell: (row: Row) => ReactNode;
  /** `prose` takes the room that is left, on one line; `long` wraps. */
  kind?: 'number' | 'prose' | 'long';
}

interface TableProps<Row> {
  label: string;
  rows: readonly Row[];
  /** The field that tells the rows apart. */
  keyBy: keyof Row;
  columns: Column<Row>[];
  empty?: ReactNode;
}

export function Table<Row>({ label, rows, keyBy, columns, empty }: TableProps<Row>): ReactNode {
  const [limit, setLimit] = useState(ROWS_AT_ONCE);
  if (rows.length === 0) return empty;
  return (
    <div className="table">
      <table aria-label={label}>
        <thead>
          <tr>
            {columns.map(({ head, kind }) => (
              <th key={head} className={kind}>
                {head}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.slice(0, limit).map((row) => (
            <tr key={String(row[keyBy])}>
              {columns.map(({ head, kind, cell }) => (
                <td key={head} className={kind}>
                  {cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {rows.length > limit && (
        <div className="table-foot spread">
          {count(limit)} of {count(rows.length)}
          <button onClick={() => setLimit(limit + ROWS_AT_ONCE)}>Show more</button>
        </div>
      )}
    </div>
  );
}

/** Links through a list that the host gives a page at a time. The parameter `page` says where it stands. */
export function Pager({ next }: { next: string | number | undefined }): ReactNode {
  const { page } = useParameters();
  if (page === undefined && next === undefined) return null;
  return (
    <nav className="actions" aria-label="Pages">
      {page !== undefined && (
        <a className="button" href={here({ page: undefined })}>
          First page
        </a>
      )}
      {next !== undefined && (
        <a className="button" href={here({ page: next })}>
          Next page
        </a>
      )}
    </nav>
  );
}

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
