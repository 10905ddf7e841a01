import { type ReactNode, useEffect, useState } from 'react';
import { distance, NOTHING } from './quantities.ts';

const EXACT = new Intl.DateTimeFormat('en-GB', { dateStyle: 'medium', timeStyle: 'long' });

export function useNow(): number {
  const [now, setNow] = useState(Date.now);
  useEffect(() => {
    const timer = setInterval(() => setNow(Date.now()), 1000);
    return () => clearInterval(timer);
  }, []);
  return now;
}

/** How long ago, or how soon. */
export function Time({ at }: { at: string | undefined }): ReactNode {
  const now = useNow();
  if (at === undefined) return NOTHING;
  return (
    <time dateTime={at} title={EXACT.format(new Date(at))}>
      {distance(Date.parse(at), now)}
    </time>
  );
}

export function ExactTime({ at }: { at: string }): ReactNode {
  return <time dateTime={at}>{EXACT.format(new Date(at))}</time>;
}
