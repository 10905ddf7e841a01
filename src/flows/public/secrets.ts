import { resolve } from 'node:path';
import * as z from 'zod';
import type { Settings } from '../../host/settings.ts';
import { ONLY_A_REFERENCE, readSecretFile } from '../../plugins/loading/config.ts';

const HINT = 'must be a reference, such as ${env:API_KEY} or ${file:/run/secrets/key}, because a flow is stored';

const reference = z.string(HINT).regex(ONLY_A_REFERENCE, HINT);

/** The format of a secret: a reference, or several while one takes over from another. */
export const secrets = z.union([reference, z.array(reference).min(1)], HINT).transform((given) => [given].flat());

/** A file's path is relative to `flows/`. */
export function readSecret(written: string, { env, flowsDir }: Settings): string {
  const [, kind, target = ''] = ONLY_A_REFERENCE.exec(written) ?? [];
  const secret = kind === 'env' ? env[target.trim()] : readSecretFile(resolve(flowsDir, target.trim()));
  if (secret) return secret;
  throw new Error(`${written} is empty or missing on this host`);
}
