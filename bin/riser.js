#!/usr/bin/env node
import { main } from '../dist/bundled/cli/program.js';

await main(process.argv);
