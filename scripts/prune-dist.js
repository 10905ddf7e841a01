// The compiler leaves the output of a source file that is gone, and `npm pack` would ship it.
import { existsSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { checkout } from './setup/run.js';

const OUTPUT = /^(?!(?:console|bundled)[\\/])(.+?)\.(?:d\.ts|js)$/;

for (const file of readdirSync(join(checkout, 'dist'), { recursive: true, encoding: 'utf8' })) {
  const [, module] = OUTPUT.exec(file) ?? [];
  if (module && !existsSync(join(checkout, 'src', `${module}.ts`))) rmSync(join(checkout, 'dist', file));
}
