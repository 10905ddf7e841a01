import { existsSync } from 'node:fs';
import { findOnPath } from '../../dist/cli/local-temporal/find-cli.js';
import { canInstallDebianPackages, installDebianPackages } from './debian.js';

/** It comes first, since the whole browser spends a second of CPU on the window of each new page. */
const HEADLESS_SHELL = 'chromium-headless-shell';
const COMMANDS = [HEADLESS_SHELL, 'chromium', 'chromium-browser', 'google-chrome'];
const ON_MACOS = '/Applications/Google Chrome.app/Contents/MacOS/Google Chrome';

export async function ensureChromium() {
  if (installed() || !canInstallDebianPackages()) return;
  console.error('Installing Chromium');
  await installDebianPackages(HEADLESS_SHELL);
}

/** The path of the browser that the console's tests drive. */
export function testChromium() {
  const path = installed();
  if (!path) throw new Error('This test needs Chromium or Chrome. Put one on PATH, or name it in RISER_TEST_CHROMIUM.');
  return path;
}

function installed() {
  return process.env.RISER_TEST_CHROMIUM || COMMANDS.map(findOnPath).find(Boolean) || [ON_MACOS].find(existsSync);
}
