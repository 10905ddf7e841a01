import { dirname, join } from 'node:path';
import { cachedCliPath } from '../../dist/cli/local-temporal/find-cli.js';

/** A path in the user's cache folder for Riser, which every checkout on the machine shares. */
export function inCache(...parts) {
  return join(dirname(cachedCliPath()), '..', ...parts);
}
