// Reads what a plugin's module exports, and whether importing it can depend on anything outside it, without running it.
import { type AnyNode, type Identifier, type Literal, parse, type Program } from 'acorn';
import { build } from 'esbuild';

interface Export {
  readonly name: string;
  /** It is written as a function or a class, and is not the result of a call. */
  readonly isFunction: boolean;
}

export interface Outline {
  /** The exports that may be functions. Undefined if only an import can tell, as for CommonJS. */
  readonly exports: readonly Export[] | undefined;
  /** It uses no package, variable or network, so an import does the same on every machine. */
  readonly isSelfContained: boolean;
  /** Every word of its code. */
  readonly words: ReadonlySet<string>;
}

const HARMLESS_IMPORT = /^(?:riser-host\/plugin|@temporalio\/(?:common|activity)|(?:node:)?(?:path|url|util))$/;
const WAYS_OUT = ['env', 'fetch', 'WebSocket', 'getBuiltinModule', '__require'];
const NO_FUNCTION = ['Literal', 'TemplateLiteral', 'ObjectExpression', 'ArrayExpression'];

/** Undefined for code that only the full bundler can read. */
export async function outlineOf(main: string): Promise<Outline | undefined> {
  try {
    const { outputFiles, metafile } = await build({
      entryPoints: [main],
      bundle: true,
      write: false,
      metafile: true,
      format: 'esm',
      platform: 'node',
      target: 'es2022',
      packages: 'external',
      external: ['*.node'],
      logLevel: 'silent',
    });
    const code = outputFiles[0]!.text.replace(/^\s*\/\/.*$/gm, '');
    const words = new Set(code.match(/[\p{ID_Continue}$]+/gu));
    const imports = Object.values(metafile.outputs).flatMap((output) => output.imports);
    const reachesOut = WAYS_OUT.some((word) => words.has(word)) || /\bimport\(/.test(code);
    return {
      exports: exportsOf(parse(outputFiles[0]!.text, { ecmaVersion: 'latest', sourceType: 'module' })),
      isSelfContained: !reachesOut && imports.every(({ path }) => HARMLESS_IMPORT.test(path)),
      words,
    };
  } catch {
    return undefined;
  }
}

/** The bundler's output declares with `var`, and has one list of exports. */
function exportsOf({ body }: Program): Export[] | undefined {
  if (body.some(({ type }) => type === 'ExportAllDeclaration' || type === 'ExportDefaultDeclaration')) return undefined;
  const declarators = body.flatMap((node) => (node.type === 'VariableDeclaration' ? node.declarations : []));
  const values = new Map<string, AnyNode | null | undefined>(
    declarators.flatMap(({ id, init }) => (id.type === 'Identifier' ? [[id.name, init]] : [])),
  );
  for (const node of body) if (node.type === 'FunctionDeclaration') values.set(node.id.name, node);
  const resolved = (node: AnyNode): AnyNode => {
    const seen = new Set([node]);
    for (const each of seen) if (each.type === 'Identifier') seen.add(values.get(each.name) ?? each);
    return [...seen].at(-1)!;
  };
  const exports: Export[] = [];
  const add = (name: Identifier | Literal, node: AnyNode): void => {
    const { type } = resolved(node);
    if (!NO_FUNCTION.includes(type)) exports.push({ name: nameOf(name), isFunction: /Function|Class/.test(type) });
  };
  const specifiers = body.flatMap((node) => (node.type === 'ExportNamedDeclaration' ? node.specifiers : []));
  for (const { local, exported } of specifiers) {
    add(exported, local);
    if (nameOf(exported) !== 'default') continue;
    const object = resolved(local);
    if (object.type !== 'ObjectExpression') return undefined;
    for (const member of object.properties) {
      if (member.type === 'SpreadElement' || member.computed) return undefined;
      add(member.key as Identifier | Literal, member.value);
    }
  }
  return exports;
}

export function nameOf(node: Identifier | Literal): string {
  return node.type === 'Identifier' ? node.name : String(node.value);
}
