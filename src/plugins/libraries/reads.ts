// Notes the variables and files that this process reads from now on, since a schema may be built from them.
import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import { resolve, sep } from 'node:path';
import { fileURLToPath } from 'node:url';

interface Watched {
  readonly variables: Map<string, string | undefined>;
  listsVariables: boolean;
  /** Outside installed packages. A folder ends in a separator. */
  readonly files: Set<string>;
}

export function watchReads(): Watched {
  const watched: Watched = { variables: new Map(), listsVariables: false, files: new Set() };
  const noteVariable = (env: NodeJS.ProcessEnv, name: string | symbol): void => {
    if (typeof name === 'string') watched.variables.set(name, Object.hasOwn(env, name) ? env[name] : undefined);
  };
  process.env = new Proxy(process.env, {
    get(env, name): unknown {
      noteVariable(env, name);
      return Reflect.get(env, name);
    },
    has(env, name): boolean {
      noteVariable(env, name);
      return Reflect.has(env, name);
    },
    ownKeys(env): (string | symbol)[] {
      watched.listsVariables = true;
      return Reflect.ownKeys(env);
    },
    set: (env, name, value) => Reflect.set(env, name, value),
  });

  const noting = <Read extends object>(read: Read, ending = ''): Read =>
    new Proxy(read, {
      apply(target, self, args: unknown[]): unknown {
        const path = args[0] instanceof URL && args[0].protocol === 'file:' ? fileURLToPath(args[0]) : args[0];
        if (typeof path === 'string' && !path.split(sep).includes('node_modules'))
          watched.files.add(resolve(path) + ending);
        return Reflect.apply(target as () => unknown, self, args);
      },
    });
  fs.readFileSync = noting(fs.readFileSync);
  fs.readdirSync = noting(fs.readdirSync, sep);
  fs.promises.readFile = noting(fs.promises.readFile);
  fs.promises.readdir = noting(fs.promises.readdir, sep);
  syncBuiltinESMExports();
  return watched;
}
