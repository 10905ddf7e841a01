// Tells the patterns that mean in ECMAScript what their author meant from those written for another engine. Many of
// those compile all the same, with another meaning: `\A` is the letter A, and `[[:alpha:]]` ends in a bracket.

const TOKEN =
  /\\(?:[pP]\{[^}]*\}|u\{[^}]*\}|u[\da-fA-F]{4}|x[\da-fA-F]{2}|c[a-zA-Z]|k<|.)|\(\?(?:<\w+>|<?[=!]|.)|&&|\{,|./gs;

/** A letter that is no escape of ECMAScript's, half of a surrogate pair, or a class that Java limits to ASCII. */
const FOREIGN_ESCAPE = /^\\(?:(?![bBdDsSwWfnrtv])[a-zA-Z]$|u[dD][89a-fA-F]|[pP]\{(?:Alpha|Lower|Upper)\})/;

/** The verdict is the same on every version of Node, although newer ones take `(?i:…)` and repeated names of groups. */
export function isEcmaPattern(source: string): boolean {
  const isUnicode = compiles(source, 'u');
  // With slashes around it, it is a literal of PHP or JavaScript.
  if ((!isUnicode && !compiles(source, '')) || /^\/.+\/[gimsuxADU]*$/s.test(source)) return false;

  const names = new Set<string>();
  let isInClass = false;
  for (const [token] of source.matchAll(TOKEN)) {
    if (FOREIGN_ESCAPE.test(token) || (!isUnicode && /^\\[pPu]\{/.test(token))) return false;
    if (isInClass) {
      if (token === '&&') return false;
      isInClass = token !== ']' && token !== '(?]';
    } else if (token.startsWith('(?')) {
      if (!/^\(\?[:=!<]/.test(token) || names.has(token)) return false;
      if (token.endsWith('>')) names.add(token);
    } else {
      // A bracket that closes nothing is the end of a class within a class.
      if (token === ']' || token === '{,') return false;
      isInClass = token === '[';
    }
  }
  return true;
}

export function compiles(source: string, flags: string): boolean {
  try {
    return Boolean(new RegExp(source, flags));
  } catch {
    return false;
  }
}
