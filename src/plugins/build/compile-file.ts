// Compiles one file of a plugin, with no change that Node does not need. swc does it, since esbuild renames variables
// that shadow others and cannot emit decorator metadata. It needs `MODULE_FLAGS`, and runs where a crash is contained.
import { createRequire } from 'node:module';
import { extname } from 'node:path';
import vm from 'node:vm';
import type * as Swc from '@swc/core';
import { parse } from 'es-module-lexer';
import type * as Esbuild from 'esbuild';
import { remember } from '../../common/memo.ts';
import { type Code, type EsmCode, TYPESCRIPT_FILE } from '../modules.ts';
import type { CompilerOptions } from './tsconfig.ts';

export interface SourceFile {
  readonly file: string;
  readonly source: string;
  readonly options: CompilerOptions;
  /** Set after swc has crashed on it. */
  readonly avoidsSwc?: boolean;
}

/** The forms that a file can take. An ES module that awaits at its top has no `commonJs`. */
export interface CompiledFile {
  readonly esm?: EsmCode;
  readonly commonJs?: Code;
  readonly error?: string;
  /** The literal specifiers of its `import()` calls, and of its `require` calls with some that only look like them. */
  readonly imported: readonly string[];
  readonly required: readonly string[];
  /** For each specifier that it computes, the text that this is known to start with. */
  readonly computed: readonly string[];
}

type Format = 'esm' | 'cjs';

const require = createRequire(import.meta.url);

const COMMONJS_EXPORT = /\bmodule\.exports\b|(?<![.\w])exports\.\w+\s*=[^=]/;
const REQUIRE_CALL = /\brequire\s*\(\s*(?:\/\*.*?\*\/\s*)*(?:(['"`])([^'"`$\n]*)(\1\s*\))?)?/g;
const DEFAULT_IMPORT = /^\s*import\s+(?!type\s)[\w$]+\s*(?:,|from\b)/m;

/** How swc writes, in decorator metadata, a type that it knows nothing about. */
const METADATA_TYPE = /(?:typeof [\w$.]+ === "undefined" \|\| )*typeof [\w$.]+ === "undefined" \? Object : ([\w$.]+)/g;

/** Gives what tsc would. Entities import each other, so a class may not be initialised yet, and an enum stands for its members. */
const TYPE_HELPER = `
function _ts_type(read) {
  let type;
  try { type = read(); } catch {}
  if (typeof type === 'function') return type;
  const kinds = Object.values(type ?? {}).map((member) => typeof member);
  if (kinds.length === 0 || kinds.some((kind) => kind !== 'string' && kind !== 'number')) return Object;
  return kinds.includes('number') ? Number : String;
}`;

export function compileFile(input: SourceFile): CompiledFile {
  try {
    const forms = formsOf(input);
    return { ...forms, ...loadsIn((forms.esm ?? forms.commonJs)!.code) };
  } catch (error) {
    return { error: (error as Error).message, imported: [], required: [], computed: [] };
  }
}

function formsOf(input: SourceFile): Pick<CompiledFile, 'esm' | 'commonJs'> {
  const { file, source } = input;
  const isJavaScript = /\.[cm]?js$/.test(file);
  if (isJavaScript && !file.endsWith('.mjs') && isValid(() => vm.compileFunction(source)))
    return { commonJs: { code: source } };
  const isRunnable = isJavaScript && isValid(() => new vm.SourceTextModule(source));
  const hasCommonJsSyntax = /^\s*(?:export\s*=|(?:export\s+)?import\s+[\w$]+\s*=\s*require\b)/m.test(source);
  const commonJs = transform(input, 'cjs');
  // `await` is reserved in a static block, as it is at the top of a module.
  const awaits =
    /\bawait\b/.test(source) && !isValid(() => new vm.Script(`(class { static {${commonJs?.code ?? '('}\n} })`));
  if (commonJs && hasCommonJsSyntax && !awaits) return { commonJs };

  const esm = describe(isRunnable ? { code: source } : transform(input, 'esm')!, file);
  if (awaits || !commonJs) return { esm };
  const exportsNothing = esm.exports.length === 0 && !esm.requests.some(({ exportsAll }) => exportsAll);
  return exportsNothing && COMMONJS_EXPORT.test(esm.code) ? { commonJs } : { esm, commonJs };
}

function isValid(compile: () => unknown): boolean {
  try {
    compile();
    return true;
  } catch {
    return false;
  }
}

/** What swc refuses, esbuild may accept. If not, its error is the one to show. */
function transform(input: SourceFile, format: Format): Code | undefined {
  try {
    if (!input.avoidsSwc) return withSwc(input, format);
  } catch {}
  try {
    return withEsbuild(input, format);
  } catch (error) {
    if (format === 'esm') throw error;
    return undefined;
  }
}

function withSwc({ file, source, options }: SourceFile, format: Format): Code {
  const { experimentalDecorators = false, emitDecoratorMetadata = false, target } = options;
  const isOldTarget = target === undefined ? experimentalDecorators : /^es(?:\d|201\d|202[01])$/i.test(target);
  const lacksInterop = !(options.esModuleInterop ?? options.module !== 'commonjs');
  const { code, map } = (require('@swc/core') as typeof Swc).transformSync(source, {
    filename: file,
    sourceFileName: file,
    swcrc: false,
    configFile: false,
    sourceMaps: true,
    inputSourceMap: false,
    inlineSourcesContent: false,
    module:
      format === 'esm'
        ? { type: 'es6' }
        : { type: 'commonjs', ignoreDynamic: true, noInterop: lacksInterop && !DEFAULT_IMPORT.test(source) },
    jsc: {
      target: 'esnext',
      keepClassNames: true,
      preserveAllComments: true,
      parser: TYPESCRIPT_FILE.test(file)
        ? { syntax: 'typescript', decorators: true, tsx: file.endsWith('x') }
        : { syntax: 'ecmascript', decorators: true, autoAccessors: true, jsx: file.endsWith('x') },
      transform: {
        ...(experimentalDecorators
          ? { legacyDecorator: true, decoratorMetadata: emitDecoratorMetadata }
          : { decoratorVersion: '2023-11' }),
        useDefineForClassFields: options.useDefineForClassFields ?? !isOldTarget,
        verbatimModuleSyntax: options.verbatimModuleSyntax ?? options.preserveValueImports ?? false,
        react: {
          runtime: options.jsx?.startsWith('react-jsx') ? 'automatic' : 'classic',
          ...(options.jsx?.startsWith('react-jsx')
            ? { importSource: options.jsxImportSource }
            : { pragma: options.jsxFactory, pragmaFrag: options.jsxFragmentFactory }),
        },
      },
    },
  });
  return { code: experimentalDecorators && emitDecoratorMetadata ? mendMetadata(code) : code, sourceMap: map };
}

/** Moves no position that the source map knows. */
function mendMetadata(code: string): string {
  const mended = code.replace(METADATA_TYPE, (whole, type: string) => `_ts_type(() => ${type})`.padEnd(whole.length));
  return mended === code ? code : mended + TYPE_HELPER;
}

function withEsbuild({ file, source, options }: SourceFile, format: Format): Code {
  const { code, map } = (require('esbuild') as typeof Esbuild).transformSync(source, {
    format,
    loader: extname(file).replace(/^\.[cm]?/, '') as Esbuild.Loader,
    sourcefile: file,
    sourcemap: 'external',
    sourcesContent: false,
    target: `node${process.versions.node}`,
    tsconfigRaw: JSON.stringify({ compilerOptions: options }),
    logLevel: 'silent',
  });
  return { code, sourceMap: map };
}

function describe({ code, sourceMap }: Code, file: string): EsmCode {
  const [imports, exports] = parse(code);
  const requests = new Map<string, { specifier: string; names: string[]; takesAll: boolean; exportsAll: boolean }>();
  for (const entry of imports) {
    if (entry.type !== 'static' && entry.type !== 'reexport-star') continue;
    const { specifier } = entry;
    const request = remember(requests, specifier, () => ({ specifier, names: [], takesAll: false, exportsAll: false }));
    const clause = code.slice(entry.importStart, entry.start).replace(/\/\*[^]*?\*\/|\/\/.*/g, ' ');
    const listed = /\{([^]*)\}/.exec(clause)?.[1]?.split(',') ?? [];
    request.names.push(...listed.flatMap((each) => /(?<=^\s*['"])[^'"]+|[^\s'"]+/.exec(each)?.[0] ?? []));
    if (/^import\s+[^\s{*'"]/.test(clause)) request.names.push('default');
    request.takesAll ||= clause.includes('*');
    request.exportsAll ||= entry.type === 'reexport-star';
  }
  return {
    code,
    sourceMap,
    requests: [...requests.values()],
    exports: exports.flatMap((each) => (each.type === 'reexport-all' ? [] : each.name)),
    mayImportTypes:
      TYPESCRIPT_FILE.test(file) && (code.includes('_ts_metadata(') || exports.some(({ type }) => type === 'reexport')),
  };
}

function loadsIn(code: string): Pick<CompiledFile, 'imported' | 'required' | 'computed'> {
  const loads = { imported: [] as string[], required: [] as string[], computed: [] as string[] };
  for (const entry of parse(code)[0]) {
    if (entry.type !== 'dynamic') continue;
    if (entry.specifier !== undefined && !entry.glob) loads.imported.push(entry.specifier);
    else loads.computed.push(/^['"`]([^'"`$]*)/.exec(code.slice(entry.start, entry.end))?.[1] ?? '');
  }
  for (const [, , text = '', end] of code.matchAll(REQUIRE_CALL)) loads[end ? 'required' : 'computed'].push(text);
  if (code.includes('createRequire')) loads.computed.push('');
  return loads;
}
