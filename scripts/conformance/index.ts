import { resolve } from 'node:path';
import { checkCel } from './cel.ts';
import type { Check } from './check.ts';
import { checkDeliveries } from './deliveries.ts';
import { checkEvolution } from './evolution.ts';
import { checkIglu } from './iglu.ts';
import { checkOpenApi } from './openapi.ts';
import { checkSamples } from './samples.ts';
import { checkSuite } from './suite.ts';
import { checkWebhooks } from './webhooks.ts';

const CHECKS: Check[] = [
  checkSuite,
  checkIglu,
  checkWebhooks,
  checkDeliveries,
  checkEvolution,
  checkOpenApi,
  checkCel,
  checkSamples,
];

const [dataFolder] = process.argv.slice(2);
if (dataFolder === undefined) {
  console.error('Usage: npm run conformance -- <data folder>\ndocs/schemas.md lists what the folder holds.');
  process.exit(2);
}

for (const check of CHECKS) {
  for (const { name, value, met, details = [] } of await check(resolve(dataFolder))) {
    console.log(`${met ? 'ok    ' : 'MISSED'} ${name}: ${value}`);
    for (const line of details) console.log(`         ${line}`);
    if (!met) process.exitCode = 1;
  }
}
