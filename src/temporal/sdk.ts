// The parts of Temporal's SDK that a host needs in order to start. They are required, not imported: to import one of
// these CommonJS packages, Node first scans every file that it re-exports, which adds a fifth to a host's start.
import { createRequire } from 'node:module';

const require = createRequire(import.meta.url);

export const common = require('@temporalio/common') as typeof import('@temporalio/common');
export const clients = require('@temporalio/client') as typeof import('@temporalio/client');
export const codecs =
  require('@temporalio/common/internal/internal-non-workflow') as typeof import('@temporalio/common/internal/internal-non-workflow');
