import type { ReactNode } from 'react';
import type { FailureListing } from '../../../resources/runs.ts';
import { Code } from '../../parts/code.tsx';

/** A failure, and each of its causes. */
export function Failure({ message, type, stack, cause }: FailureListing): ReactNode {
  return (
    <>
      <p className="verbatim">
        {message} {type && <code className="quiet">[{type}]</code>}
      </p>
      {stack && (
        <details>
          <summary className="quiet">Stack</summary>
          <Code text={stack} />
        </details>
      )}
      {cause && <Failure {...cause} />}
    </>
  );
}
