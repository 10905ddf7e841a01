import { availableParallelism, cpus, totalmem, type } from 'node:os';

export function markdownTable(header: string[], rows: string[][]): string {
  return [header, header.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}

/** Three significant digits, which is all that these measurements have. */
export function figure(value: number): string {
  return value.toLocaleString('en-US', { maximumSignificantDigits: 3 });
}

export function hardware(): string {
  const model = cpus()[0]?.model ?? 'unknown';
  const cores = `${availableParallelism()} ${process.arch} cores${model === 'unknown' ? '' : ` (${model})`}`;
  return `${cores}, ${Math.round(totalmem() / 2 ** 30)} GiB, ${type()}, Node ${process.versions.node}`;
}
