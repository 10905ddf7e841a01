import { Check, Copy } from 'lucide-react';
import { type ReactNode, useMemo, useState } from 'react';
import { indented } from '../api/json.ts';
import { count } from './quantities.tsx';

const LONGEST_SHOWN = 200_000;
const LONGEST_COLOURED = 20_000;
const JSON_TOKEN = /("(?:[^"\\]|\\.)*":?|-?\d[\d.eE+-]*|true|false|null)/;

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

export function Json({ value }: { value: unknown }): ReactNode {
  const text = useMemo(() => indented(value), [value]);
  return <Code text={text}>{text.length > LONGEST_COLOURED ? shortened(text) : coloured(text)}</Code>;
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
