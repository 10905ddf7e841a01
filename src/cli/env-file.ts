// A project's `.env`.
import { readFileSync, statSync } from 'node:fs';
import { resolve } from 'node:path';
import { Refusal } from '../common/problem.ts';

export const envFileOf = (dir: string): string => resolve(dir, '.env');

/** Gives the process the variables of a folder's `.env`. One that it has already stays. */
export async function loadEnvFile(dir: string): Promise<void> {
  for (const [name, value] of Object.entries(await readEnvFile(dir))) process.env[name] ??= value;
}

export async function readEnvFile(dir: string): Promise<Record<string, string>> {
  const file = envFileOf(dir);
  try {
    // Python's virtual environments are often folders of this name.
    if (statSync(file).isDirectory()) return {};
    const bytes = readFileSync(file);
    // The parser of Node 20 takes an indented comment for a variable, and loses the line after a faulty one.
    const { parse } = await import('dotenv');
    return parse(new TextDecoder(encodingOf(bytes)).decode(bytes));
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code === 'ENOENT' || code === 'ENOTDIR') return {};
    if (code !== 'EACCES') throw error;
    throw new Refusal([{ file, message: 'The file cannot be read', remedy: 'Let this user read it, or move it.' }]);
  }
}

/** Windows PowerShell writes UTF-16. */
export function encodingOf(bytes: Uint8Array): 'utf-8' | 'utf-16le' {
  return bytes[0] === 0xff && bytes[1] === 0xfe ? 'utf-16le' : 'utf-8';
}
