// Asks a process (reader-main.ts) for the schemas that a plugin's code builds.
import { fork } from 'node:child_process';
import { realpathSync } from 'node:fs';
import { resolve } from 'node:path';
import { unescape } from 'node:querystring';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { locationIn, Refusal } from '../../common/problem.ts';
import { formatDuration } from '../../common/quantities.ts';
import { installRemedy } from '../build/folders.ts';
import type { Variables } from '../config.ts';
import { MODULE_FLAGS, type Modules } from '../modules.ts';
import type { Bundle, PluginBounds } from '../plugin.ts';
import type { Answer, Question, Reading, WantedExport } from './reader-main.ts';

const ENTRY = fileURLToPath(new URL('./reader-main.js', import.meta.url));

/** For the process's own start, which is not the plugin's doing. */
const START_MS = 30_000;

interface Request {
  readonly folder: string;
  /** With `main` only if that may call `defineActivity`. */
  readonly modules: Modules;
  readonly wanted: readonly WantedExport[];
  readonly bounds: PluginBounds;
  readonly variables: Variables;
}

export async function readSchemasInCode({ folder, modules, wanted, bounds, variables }: Request): Promise<Reading> {
  const question = joined(modules, realpathSync(folder)).then((outline) => ({
    modules,
    outline,
    wanted,
    secrets: variables.secrets,
  }));
  const answer = await ask(question, bounds, variables.env);
  if ('fault' in answer) {
    const { message, stack } = answer.fault;
    const [, missing] = /Cannot find (?:module|package) '([^./'][^']*)'/.exec(message) ?? [];
    const remedy =
      missing === undefined
        ? 'The top of the file runs for that, with no setup(). Mend it, and move what needs a secret or a server into setup().'
        : installRemedy(missing, folder);
    const place = locationIn(stack) ?? { file: modules.main ?? wanted[0]?.file };
    throw new Refusal([{ ...place, message: `The schemas in the code cannot be read: ${message}`, remedy }]);
  }
  // A faulty schema that several activities share is reported once.
  const distinct = new Map(answer.problems.map((problem) => [JSON.stringify(problem), problem]));
  if (distinct.size > 0) throw new Refusal([...distinct.values()]);
  return answer;
}

async function ask(question: Promise<Question>, bounds: PluginBounds, env: Variables['env']): Promise<Answer> {
  const child = fork(ENTRY, {
    env,
    execArgv: [...MODULE_FLAGS, `--max-old-space-size=${Math.max(Math.ceil(bounds.memoryBytes / 2 ** 20), 128)}`],
    stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
  });
  let timer: NodeJS.Timeout | undefined;
  try {
    return await new Promise<Answer>((settle) => {
      const fail = (message: string): void => settle({ fault: { message } });
      const allow = (ms: number): void => {
        clearTimeout(timer);
        timer = setTimeout(fail, ms, `the import did not finish within ${formatDuration(ms)}`);
      };
      allow(START_MS);
      child.on('error', ({ message }) => fail(message));
      child.on('close', (code, signal) =>
        fail(`its process ${signal ? `was ended by ${signal}` : `exited with ${code}`}`),
      );
      child.on('message', (message: Answer | 'importing') =>
        message === 'importing' ? allow(bounds.startTimeoutMs) : settle(message),
      );
      void question.then((asked) => child.send(asked, () => {}));
    });
  } finally {
    clearTimeout(timer);
    child.kill('SIGKILL');
  }
}

/** The plugin's own files as one module, for `BundleLines`. It never runs. Undefined if they cannot be joined. */
async function joined({ main, also = {} }: Modules, folder: string): Promise<Bundle | undefined> {
  const files = [...new Set([...Object.keys(also), ...(main === undefined ? [] : [main])])].map((file) =>
    JSON.stringify(file),
  );
  const contents = [
    ...files.map((file, index) => `import * as __riser_${index} from ${file};`),
    `export const __riser_files = { ${files.map((file, index) => `${file}: __riser_${index}`).join()} };`,
  ].join('\n');
  try {
    const { outputFiles } = await build({
      stdin: { contents, resolveDir: folder },
      absWorkingDir: folder,
      outfile: resolve(folder, 'joined.js'),
      bundle: true,
      write: false,
      format: 'esm',
      platform: 'node',
      target: 'es2022',
      packages: 'external',
      external: ['*.node'],
      sourcemap: 'external',
      sourcesContent: false,
      logLevel: 'silent',
    });
    const [code, json] = ['.js', '.map'].map((end) => outputFiles.find(({ path }) => path.endsWith(end))!.text);
    const map = JSON.parse(json!) as { sources: string[] };
    const sources = map.sources.map((source) => resolve(folder, unescape(source)));
    return { code: code!, sourceMap: JSON.stringify({ ...map, sources }) };
  } catch {
    return undefined;
  }
}
