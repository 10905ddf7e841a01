import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';

const inRepository = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

/** What the real compiler says of a project's TypeScript files: nothing, when they are right. */
export function compilerErrors(project) {
  const compilerOptions = {
    target: 'es2023',
    module: 'preserve',
    allowImportingTsExtensions: true,
    noEmit: true,
    skipLibCheck: true,
    strict: true,
    types: ['node'],
    typeRoots: [inRepository('node_modules/@types')],
    paths: {
      'riser-host/client': [inRepository('src/client/index.ts')],
      'riser-host/plugin': [inRepository('dist/plugins/author/index.d.ts')],
      'riser-host/workflow': [inRepository('dist/plugins/workflow/index.d.ts')],
    },
  };
  project.write({ 'tsconfig.json': { compilerOptions } });
  const tsc = inRepository('node_modules/typescript/bin/tsc');
  const { stdout, stderr } = spawnSync(process.execPath, [tsc, '--pretty', 'false'], {
    cwd: project.dir,
    encoding: 'utf8',
  });
  return stdout + stderr;
}
