import type { ReactNode } from 'react';
import type { LogLine } from '../../../resources/observations.ts';
import { path } from '../../api/address.ts';
import { useLive } from '../../api/live.ts';
import { toneOf } from '../../parts/badge.tsx';
import { Json } from '../../parts/code.tsx';
import { ChoiceFilter, SearchFilter } from '../../parts/controls.tsx';
import { Card } from '../../parts/layout.tsx';
import { useParameters } from '../../parts/location.ts';
import { clock } from '../../parts/quantities.ts';
import { Empty, Loaded } from '../../parts/states.tsx';

const LEVELS = ['debug', 'info', 'warn', 'error'];

/** A plugin's latest lines, newest first. */
export function Logs({ plugin }: { plugin: string }): ReactNode {
  const { level, q = '' } = useParameters();
  const logs = useLive<{ lines: LogLine[] }>(path`/v1/plugins/${plugin}/logs`);
  const matches = (line: LogLine): boolean =>
    (!level || line.level === level) &&
    `${line.message} ${JSON.stringify(line.fields)}`.toLowerCase().includes(q.toLowerCase());
  const filters = (
    <>
      <SearchFilter parameter="q" label="Search the lines" />
      <ChoiceFilter parameter="level" label="Level" any="Any level" choices={LEVELS} />
    </>
  );
  return (
    <Card title="Recent logs" aside={filters}>
      <Loaded live={logs}>
        {({ lines }) => {
          if (lines.length === 0)
            return <Empty title="Nothing logged yet">What its handlers write to ctx.log appears here.</Empty>;
          const shown = lines.filter(matches).reverse();
          if (shown.length === 0) return <Empty title="No line matches" />;
          return (
            <div className="logs">
              {shown.map((line) => (
                <Line key={line.serial} {...line} />
              ))}
            </div>
          );
        }}
      </Loaded>
    </Card>
  );
}

function Line({ time, level, message, fields }: LogLine): ReactNode {
  const { stack, ...others } = fields;
  return (
    <details>
      <summary>
        <time className="quiet" dateTime={time}>
          {clock(time)}
        </time>
        <span className={`level ${toneOf(level)}`}>{level}</span>
        <span className="verbatim">{message}</span>
        {typeof fields.activity === 'string' && <span className="quiet">{fields.activity}</span>}
      </summary>
      <Json value={others} />
      {typeof stack === 'string' && <pre className="verbatim quiet">{stack}</pre>}
    </details>
  );
}
