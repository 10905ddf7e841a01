import { mkdirSync, mkdtempSync, readdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { onTestFinished } from 'vitest';

/** Paths and contents. An object is written as JSON, which is YAML too. */
export type Files = Record<string, string | Uint8Array | object>;

/** A user's project in a temporary folder, outside the checkout. */
export class Project {
  readonly dir = realpathSync(mkdtempSync(join(tmpdir(), 'riser-test-')));

  constructor(files: Files = {}) {
    this.write(files);
  }

  path(...parts: string[]) {
    return join(this.dir, ...parts);
  }

  write(files: Files) {
    for (const [name, content] of Object.entries(files)) {
      mkdirSync(dirname(this.path(name)), { recursive: true });
      const isText = typeof content === 'string' || content instanceof Uint8Array;
      writeFileSync(this.path(name), isText ? content : JSON.stringify(content, null, 2));
    }
  }

  /** The text of every file below a folder. */
  contentsOf(folder: string) {
    const entries = readdirSync(this.path(folder), { recursive: true, withFileTypes: true });
    const files = entries.filter((entry) => entry.isFile());
    return files.map(({ parentPath, name }) => readFileSync(join(parentPath, name), 'utf8')).join('\n');
  }

  remove(name = '') {
    rmSync(this.path(name), { recursive: true, force: true, maxRetries: 5 });
  }
}

/** A project that is removed when the current test ends. */
export function project(files: Files = {}) {
  const made = new Project(files);
  onTestFinished(() => made.remove());
  return made;
}

/** The files of a plugin. Given no activities, it gets a schema-less one for each capitalised export of its code. */
export function plugin(name: string, code: string, descriptor: Record<string, unknown> = {}): Files {
  const exported = [...code.matchAll(/export (?:async function|function|const) ([A-Z]\w*)/g)];
  const activities = Object.fromEntries(exported.map(([, handler]) => [handler, {}]));
  return {
    [`plugins/${name}/plugin.yaml`]: {
      ...descriptor,
      activities: { ...activities, ...(descriptor.activities as object) },
    },
    [`plugins/${name}/index.ts`]: code,
  };
}
