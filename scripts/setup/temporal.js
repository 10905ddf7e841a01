import {
  cachedCliPath,
  CLI_VERSION,
  findTemporalCli,
  INSTALL_ADVICE,
  installedTemporalCli,
} from '../../dist/cli/local-temporal/find-cli.js';
import { installFromCondaForge, usableConda } from './conda.js';

/**
 * Leaves a Temporal CLI where `riser dev` looks for one. conda-forge comes before Temporal's own site, and does not
 * fall back to it, so that a machine that reaches only package registries never asks for anything else.
 */
export async function ensureTemporalCli() {
  if (installedTemporalCli()) return;
  const conda = usableConda();
  if (!conda) {
    await findTemporalCli({ log: console.error });
    return;
  }
  try {
    const cli = { name: 'temporalio-cli', version: CLI_VERSION, program: 'bin/temporal', launcher: cachedCliPath() };
    await installFromCondaForge(conda, cli);
  } catch (error) {
    throw new Error(`Installing Temporal from conda-forge failed: ${error.message} ${INSTALL_ADVICE}`, {
      cause: error,
    });
  }
}
