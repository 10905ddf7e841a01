// The library's parser does not know `[?item]` and `{?key: value}`. So those marks are blanked, and their places kept.

const RAW_TEXT = /\b[bB]?[rR][bB]?(?:'''[^]*?'''|"""[^]*?"""|'[^']*'|"[^"]*")/;
const TEXT = /'''(?:\\.|[^\\])*?'''|"""(?:\\.|[^\\])*?"""|'(?:\\.|[^\\'])*'|"(?:\\.|[^\\"])*"/;
const TOKEN = new RegExp(`${RAW_TEXT.source}|${TEXT.source}|//.*|\\w+|\\S`, 'g');

/** After one of these, a bracket opens an index and not a list. */
const ENDS_VALUE = /^(?!in$)[\w)\]}'"]/;

export interface Unmarked {
  /** As long as the expression was. */
  readonly source: string;
  readonly marks: readonly number[];
}

export function withoutOptionalMarks(written: string): Unmarked {
  const marks: number[] = [];
  let [beforeLast, last] = ['', ''];
  const source = written.replace(TOKEN, (token, at: number) => {
    if (token.startsWith('//')) return token;
    const startsMember = last === ',' || last === '{' || (last === '[' && !ENDS_VALUE.test(beforeLast));
    [beforeLast, last] = [last, token];
    if (token !== '?' || !startsMember) return token;
    marks.push(at);
    return ' ';
  });
  return { source, marks };
}
