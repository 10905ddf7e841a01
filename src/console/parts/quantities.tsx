import { type ReactNode, useEffect, useState } from 'react';

const WHOLE = new Intl.NumberFormat('en');
const ROUGH = new Intl.NumberFormat('en', { maximumSignificantDigits: 3 });
const PERCENT = new Intl.NumberFormat('en', { style: 'percent', maximumSignificantDigits: 2 });
const TIME_UNITS = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['min', 60_000],
  ['s', 1000],
] as const;

export const NOTHING = '–';

const EXACT = new Intl.DateTimeFormat('en-GB', { dateStyle: 'medium', timeStyle: 'long' });

export function count(value: number | undefined): string {
  return value === undefined ? NOTHING : WHOLE.format(value);
}

export function rough(value: number): string {
  return ROUGH.format(value);
}

export function percent(share: number): string {
  return PERCENT.format(share);
}

export function counted(value: number, one: string, many = `${one}s`): string {
  return `${count(value)} ${value === 1 ? one : many}`;
}

export function duration(ms: number | null | undefined): string {
  if (ms === null || ms === undefined) return NOTHING;
  const [unit, size] = TIME_UNITS.find(([, least]) => ms >= least) ?? ['ms', 1];
  return `${rough(ms / size)} ${unit}`;
}

export function bytes(value: number | undefined): string {
  if (value === undefined) return NOTHING;
  return value >= 2 ** 30 ? `${rough(value / 2 ** 30)} GB` : `${rough(value / 2 ** 20)} MB`;
}

/** Such as `5 min ago` or `in 2 h`. */
function distance(moment: number, now: number): string {
  const gap = Math.abs(now - moment);
  const [unit, size] = TIME_UNITS.find(([, least]) => gap >= least) ?? [];
  if (!size) return 'now';
  const amount = `${Math.floor(gap / size)} ${unit}`;
  return moment < now ? `${amount} ago` : `in ${amount}`;
}

export function clock(moment: number | string): string {
  return new Date(moment).toLocaleTimeString('en-GB');
}

export function useNow(): number {
  const [now, setNow] = useState(Date.now);
  useEffect(() => {
    const timer = setInterval(() => setNow(Date.now()), 1000);
    return () => clearInterval(timer);
  }, []);
  return now;
}

/** How long ago, or how soon, after the words of `lead`. */
export function Time({ at, lead }: { at: string | undefined; lead?: string }): ReactNode {
  const now = useNow();
  if (at === undefined) return NOTHING;
  return (
    <time dateTime={at} title={EXACT.format(new Date(at))}>
      {lead && `${lead} `}
      {distance(Date.parse(at), now)}
    </time>
  );
}

export function ExactTime({ at }: { at: string }): ReactNode {
  return <time dateTime={at}>{EXACT.format(new Date(at))}</time>;
}
