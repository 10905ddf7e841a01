// Reads a guide's code blocks as the steps that a reader takes.
//
//   console       Commands after `$ `, each followed by what it prints. `…` matches any text, and a command without
//                 output may print anything. It must exit with 0, or with 1 if it ends in `# fails`.
//   diff          An edit to the file that its first line names.
//   yaml, ts, js  The whole of the file that its first line names.
//   sh            Commands that need a registry or Docker. They are not run.
import { readFileSync } from 'node:fs';

export type Step =
  | { kind: 'command'; line: string; output: string; status: number }
  | { kind: 'file'; path: string; text: string }
  | { kind: 'edit'; path: string; before: string; after: string }
  | { kind: 'not-run'; text: string };

export function stepsOf(page: string): Step[] {
  const markdown = readFileSync(new URL(`../../docs/${page}`, import.meta.url), 'utf8');
  return [...markdown.matchAll(/^```(\w*)\n(.*?)^```$/gms)].flatMap(([, language, text]): Step[] => {
    if (language === 'console') return text.split(/^\$ /m).slice(1).map(command);
    if (language === 'sh') return [{ kind: 'not-run', text }];
    const path = /^(?:#|\/\/) (\S+)\n/.exec(text)?.[1];
    if (!path) throw new Error(`${page} has a listing whose first line names no file:\n${text}`);
    return [language === 'diff' ? edit(path, text) : { kind: 'file', path, text }];
  });
}

function command(text: string): Step {
  const [line, ...output] = text.replaceAll('\\\n', '').trimEnd().split('\n');
  return { kind: 'command', line, output: output.join('\n'), status: line.endsWith('# fails') ? 1 : 0 };
}

function edit(path: string, diff: string): Step {
  const lines = diff.trimEnd().split('\n').slice(1);
  const without = (sign: string) =>
    lines
      .filter((line) => !line.startsWith(sign))
      .map((line) => `${line.slice(1)}\n`)
      .join('');
  return { kind: 'edit', path, before: without('+'), after: without('-') };
}

/** Matches the whole of an output that a listing shows. */
export function outputPattern(shown: string) {
  const literals = shown.split('…').map((text) => text.replace(/[$()*+.?[\\\]^{|}]/g, '\\$&'));
  return new RegExp(`^${literals.join('.*')}$`, 's');
}
