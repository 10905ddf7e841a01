import * as z from 'zod';
import { keyRemedy } from '../../plugins/descriptor/check-format.ts';
import type { Path } from '../../plugins/descriptor/document.ts';
import { valueRemedy } from '../../plugins/descriptor/value-remedy.ts';
import type { Fault } from './problems.ts';

/** A mapping with fixed keys. The message of its issue for an unknown key is the list of the valid ones. */
export function keyed<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape, z.core.$strict> {
  const keys = Object.keys(shape).filter((key) => key !== '$schema');
  const hint = `must be a mapping, with keys such as ${keys.slice(0, 3).join(', ')}`;
  return z.strictObject(shape, { error: ({ code }) => (code === 'unrecognized_keys' ? keys.join() : hint) });
}

/** Remedies that know the format. Where they give none, the general one applies. */
export interface Remedies {
  forKey(key: string, holder: unknown, path: Path): string | undefined;
  forValue(value: unknown, path: Path): string | undefined;
}

/** What a format found wrong with the value at `root`. The issues must hold their inputs. */
export function faultsIn({ issues }: z.ZodError, root: Path, own?: Remedies): { path: Path; fault: Fault }[] {
  return issues.flatMap((issue) => {
    const path = [...root, ...issue.path];
    const subject = path.length > 0 ? path.join('.') : 'the flow';
    if (issue.code !== 'unrecognized_keys') {
      const fault: Fault = {
        code: 'invalid-value',
        message: `${subject} ${issue.message}`,
        remedy: own?.forValue(issue.input, path) ?? valueRemedy({ ...issue, path }),
      };
      return [{ path, fault }];
    }
    return issue.keys.map((key) => {
      const remedy = own?.forKey(key, issue.input, path) ?? keyRemedy(key, issue.message.split(','));
      return {
        path: [...path, key],
        fault: { code: 'invalid-option', message: `${subject} has no key "${key}"`, remedy },
      };
    });
  });
}
