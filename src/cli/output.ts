import { stripVTControlCharacters, styleText } from 'node:util';
import { formatProblem, type Problem } from '../common/problem.ts';
import type { Skipped } from '../plugins/author/context.ts';
import { writeWithDigits } from '../schema/digits.ts';

export type Style = 'bold' | 'dim' | 'red' | 'green' | 'yellow' | 'cyan';

/** Colour for a terminal, and plain text for anything else. */
export function paint(style: Style, text: string, stream: NodeJS.WriteStream = process.stdout): string {
  return stream.isTTY && stream.hasColors() ? styleText(style, text, { validateStream: false }) : text;
}

/** Text from a plugin or a caller, without the control characters that a terminal would act on. */
export function plain(text: string): string {
  return stripVTControlCharacters(text).replace(/[^\P{Cc}\n\t]/gu, '');
}

export function print(...lines: string[]): void {
  process.stdout.write(lines.map((line) => `${line}\n`).join(''));
}

export function printJson(value: unknown): void {
  print(writeWithDigits(value, 2));
}

export function printError(error: unknown): void {
  const { name, message } = error instanceof Error ? error : new Error(String(error));
  const hint = name === 'ConnectionError' ? '\n  Start one with "riser dev", or give its address with --url.' : '';
  process.stderr.write(`${paint('red', 'riser:', process.stderr)} ${plain(message)}${hint}\n`);
}

/** Rows with their columns lined up. */
export function table(rows: readonly (readonly string[])[]): string[] {
  const widthOf = (cell: string): number => stripVTControlCharacters(cell).length;
  const widths: number[] = [];
  for (const row of rows)
    row.forEach((cell, column) => (widths[column] = Math.max(widths[column] ?? 0, widthOf(cell))));
  return rows.map((row) => {
    const cells = row.map((cell, column) => cell + ' '.repeat((widths[column] ?? 0) - widthOf(cell)));
    return cells.join('  ').trimEnd();
  });
}

export function heading(...titles: string[]): string[] {
  return titles.map((title) => paint('dim', title));
}

export function indent(text: string, by = '  '): string {
  return text.replace(/^(?=.)/gm, by);
}

export function problemLines(problems: readonly Problem[]): string[] {
  return problems.map((problem) => indent(plain(formatProblem(problem))));
}

export function skippedLines(skipped: readonly Skipped[]): string[] {
  return skipped.map(({ operation, reason }) =>
    indent(`${paint('yellow', 'skipped:')} ${plain(`${operation}: ${reason}`)}`),
  );
}

export function firstLine(text = ''): string {
  return plain(text).trim().split('\n', 1)[0] ?? '';
}

export function counted(count: number, one: string, many = `${one}s`): string {
  return `${count} ${count === 1 ? one : many}`;
}
