import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { type Export, parse } from 'es-module-lexer';

/**
 * Whether an installed ES module assigns again to one of these exports, or to any if none is named. It goes by the
 * text, and follows only `export from` within the package.
 */
export function hasMutableExport(file: string, names?: readonly string[], seen = new Set<string>()): boolean {
  if (names?.length === 0 || seen.has(`${file} ${names?.join()}`)) return false;
  seen.add(`${file} ${names?.join()}`);
  const [source, exports] = read(file);
  const follow = (from: string, wanted?: readonly string[]): boolean =>
    from.startsWith('.') && hasMutableExport(join(dirname(file), from), wanted, seen);
  return exports.some((each) => {
    if (each.type === 'reexport-all') return follow(each.from, names);
    if (names && !names.includes(each.name)) return false;
    if (each.type === 'reexport') return each.importName !== null && follow(each.from, [each.importName]);
    // A name that a minifier has chosen is used in many scopes.
    return each.localName === each.name && isAssignedAgain(each.name.replaceAll('$', '\\$'), source);
  });
}

function isAssignedAgain(name: string, source: string): boolean {
  const declarations = source.match(new RegExp(`\\b(?:let|var|const) ${name}\\b`, 'g'));
  if (declarations?.length !== 1 || declarations[0].startsWith('const')) return false;
  const assignment = `(?<![.\\w$]|let |var )${name}\\s*(?:[-+*/|&?]*=(?![=>])|\\+\\+|--)|(?:\\+\\+|--)${name}\\b`;
  // `(Color = {})` is how an enum is compiled.
  return new RegExp(assignment).test(source.replaceAll(`(${name} = {})`, '').replaceAll(`(${name}={})`, ''));
}

function read(file: string): [source: string, exports: readonly Export[]] {
  try {
    const source = readFileSync(file, 'utf8');
    return [source, parse(source)[1]];
  } catch {
    return ['', []];
  }
}
