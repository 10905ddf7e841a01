import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { stringify } from 'yaml';

export interface PluginSource {
  descriptor: object;
  /** The text of index.ts. */
  code: string;
}

/** A user's project in a temporary folder. */
export class Project {
  readonly dir = mkdtempSync(join(tmpdir(), 'riser-bench-'));

  constructor(plugins: Record<string, PluginSource> = {}) {
    for (const [name, plugin] of Object.entries(plugins)) this.writePlugin(name, plugin);
  }

  writePlugin(name: string, { descriptor, code }: PluginSource): void {
    this.write(`plugins/${name}/index.ts`, code);
    this.write(`plugins/${name}/plugin.yaml`, stringify(descriptor, { aliasDuplicateObjects: false }));
  }

  /** Returns the file's full path. */
  write(path: string, content: string): string {
    const file = join(this.dir, path);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, content);
    return file;
  }

  [Symbol.dispose](): void {
    rmSync(this.dir, { recursive: true, force: true });
  }
}
