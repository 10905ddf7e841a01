// Tests wait so much that it takes three at a time to keep two cores busy. CI's other checks are the third for as long as
// they run, which they show by keeping the file that RISER_TEST_BUSY names. Vitest cannot add a worker to a run, so it
// starts three, and the last waits here.
import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

const { RISER_TEST_BUSY: busy, VITEST_POOL_ID: worker } = process.env;
if (busy && worker === '3') while (existsSync(busy)) await sleep(500);
