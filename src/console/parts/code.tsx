import { diffArrays } from 'diff';
import { Check, Copy } from 'lucide-react';
import { type ReactNode, useMemo, useState } from 'react';
import { writeExactly } from '../../common/exact-json.ts';
import { uploadsIn } from '../../schema/upload.ts';
import { FileLink } from './files.tsx';
import { count, counted } from './quantities.tsx';

const LONGEST_SHOWN = 200_000;
const LONGEST_COLOURED = 20_000;
const JSON_TOKEN = /("(?:[^"\\]|\\.)*":?|-?\d[\d.eE+-]*|true|false|null)/;

const MOST_FILES = 100;

const CONTEXT_LINES = 4;

/** Two texts that differ in more lines than this are shown whole, without matching their lines. */
const MOST_EDITS = 2000;

/** A browser has no clipboard for a page that came over plain HTTP from another machine. */
export function CopyButton({ text }: { text: string }): ReactNode {
  const [copied, setCopied] = useState<string>();
  if (!isSecureContext) return null;
  const copy = (): void => void navigator.clipboard.writeText(text).then(() => setCopied(text));
  const label = copied === text ? 'Copied' : 'Copy';
  return (
    <button
      type="button"
      className="icon"
      aria-label={label}
      title={label}
      onClick={copy}
      onBlur={() => setCopied(undefined)}
    >
      {copied === text ? <Check /> : <Copy />}
    </button>
  );
}

/** `children`, if given, is shown in place of the text, which is still what is copied. */
export function Code({ text, children }: { text: string; children?: ReactNode }): ReactNode {
  return (
    <div className="code">
      <pre tabIndex={0}>{children ?? text}</pre>
      <CopyButton text={text} />
    </div>
  );
}

/** The files that it refers to follow it, as links. */
export function Json({ value }: { value: unknown }): ReactNode {
  const text = useMemo(() => writeExactly(value, 2), [value]);
  const files = useMemo(() => uploadsIn(value).slice(0, MOST_FILES), [value]);
  return (
    <>
      <Code text={text}>{text.length > LONGEST_COLOURED ? shortened(text) : coloured(text)}</Code>
      {files.map((file) => (
        <FileLink key={file.id} file={file} />
      ))}
    </>
  );
}

function shortened(text: string): string {
  const rest = text.length - LONGEST_SHOWN;
  return rest > 0
    ? `${text.slice(0, LONGEST_SHOWN)}\n… and ${count(rest)} more characters, which a copy includes`
    : text;
}

function coloured(json: string): ReactNode {
  return json.split(JSON_TOKEN).map((token, index) => {
    if (index % 2 === 0 || token.endsWith(':')) return token;
    return (
      <span key={index} className={token.startsWith('"') ? 'string' : 'literal'}>
        {token}
      </span>
    );
  });
}

interface SideBySideProps {
  heads: [string, string];
  left: unknown;
  right: unknown;
}

/** The difference between two JSON values, line by line. What is far from any change is folded. */
export function SideBySide({ heads, left, right }: SideBySideProps): ReactNode {
  const [isWhole, setWhole] = useState(false);
  const pairs = useMemo(
    () => pairsOf(writeExactly(left, 2).split('\n'), writeExactly(right, 2).split('\n')),
    [left, right],
  );
  const isShown = pairs.map(
    (_, index) =>
      isWhole ||
      pairs.slice(Math.max(0, index - CONTEXT_LINES), index + CONTEXT_LINES + 1).some((pair) => pair.isChanged),
  );

  const rows = pairs.map((pair, index) => {
    if (isShown[index]) {
      return (
        <tr key={index}>
          <td>{pair.isChanged && pair.left !== undefined ? <del>{pair.left}</del> : pair.left}</td>
          <td>{pair.isChanged && pair.right !== undefined ? <ins>{pair.right}</ins> : pair.right}</td>
        </tr>
      );
    }
    if (isShown[index - 1] === false) return null;
    const end = isShown.indexOf(true, index);
    return (
      <tr key={index} className="fold">
        <td colSpan={2}>
          <button type="button" className="link" onClick={() => setWhole(true)}>
            Show {counted((end < 0 ? pairs.length : end) - index, 'unchanged line')}
          </button>
        </td>
      </tr>
    );
  });
  return (
    <table className="difference" aria-label="Difference">
      <thead>
        <tr>
          <th>{heads[0]}</th>
          <th>{heads[1]}</th>
        </tr>
      </thead>
      <tbody>{rows}</tbody>
    </table>
  );
}

interface Pair {
  left?: string;
  right?: string;
  isChanged: boolean;
}

/** Every line of both texts, in order, with equal lines beside each other. A trailing comma is no difference. */
export function pairsOf(before: string[], after: string[]): Pair[] {
  const bare = (lines: string[]): string[] => lines.map((line) => line.replace(/,$/, ''));
  const changes = diffArrays(bare(before), bare(after), { maxEditLength: MOST_EDITS }) ?? [];
  const pairs: Pair[] = [];
  const paired = { left: 0, right: 0 };
  const seen = { left: 0, right: 0 };

  function pairUpTo(ends: typeof seen, isChanged: boolean): void {
    while (paired.left < ends.left || paired.right < ends.right) {
      const left = paired.left < ends.left ? before[paired.left++] : undefined;
      const right = paired.right < ends.right ? after[paired.right++] : undefined;
      pairs.push({ left, right, isChanged });
    }
  }

  for (const { added, removed, count } of changes) {
    if (!added && !removed) pairUpTo(seen, true);
    if (!added) seen.left += count;
    if (!removed) seen.right += count;
    if (!added && !removed) pairUpTo(seen, false);
  }
  pairUpTo({ left: before.length, right: after.length }, true);
  return pairs;
}
