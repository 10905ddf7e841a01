// The local files that commands send with an input, and save from an output.
import { once } from 'node:events';
import { createWriteStream, existsSync, rmSync, statSync } from 'node:fs';
import { mkdir, open, rename, rm } from 'node:fs/promises';
import { basename, dirname, extname, join } from 'node:path';
import type { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { type Command, InvalidArgumentError } from 'commander';
import type { HostClient } from '../client/client.ts';
import { readVerbatim, writeExactly } from '../common/exact-json.ts';
import { refuse } from '../common/failure.ts';
import { getOwn, isObject, setOwn } from '../common/json.ts';
import { type Upload, uploadsIn } from '../schema/upload.ts';
import { plain } from './output.ts';

export interface FileFlags {
  file?: GivenFile[];
  save?: string;
}

interface GivenFile {
  /** Empty for the whole input. */
  readonly keys: readonly string[];
  readonly path: string;
}

const TYPES: Readonly<Record<string, string>> = {
  '.avif': 'image/avif',
  '.csv': 'text/csv',
  '.gif': 'image/gif',
  '.gz': 'application/gzip',
  '.html': 'text/html',
  '.jpeg': 'image/jpeg',
  '.jpg': 'image/jpeg',
  '.json': 'application/json',
  '.md': 'text/markdown',
  '.mp3': 'audio/mpeg',
  '.mp4': 'video/mp4',
  '.pdf': 'application/pdf',
  '.png': 'image/png',
  '.svg': 'image/svg+xml',
  '.txt': 'text/plain',
  '.wav': 'audio/wav',
  '.webm': 'video/webm',
  '.webp': 'image/webp',
  '.xml': 'application/xml',
  '.zip': 'application/zip',
};

/** With a number added, it is within the 255 bytes that file systems allow. */
const MAX_NAME_LENGTH = 60;

const INTERRUPTS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

export function withFileOption(command: Command, example = 'photo'): Command {
  const help = `upload a file, and give it as a field of the input, such as ${example}=cat.png; may be repeated`;
  return command.option('--file <field=path>', help, (text, earlier?: GivenFile[]) => [
    ...(earlier ?? []),
    asFile(text),
  ]);
}

export function withSaveOption(command: Command): Command {
  return command.option('--save <path>', 'save the file that it gives, or its files in a folder');
}

function asFile(text: string): GivenFile {
  const [, field, path] = /^([^=]+)=(.+)$/s.exec(text) ?? [];
  if (field === undefined || path === undefined)
    throw new InvalidArgumentError(
      'Give a field and a path, such as body.photo=cat.png, or .=cat.png for the whole input.',
    );
  return { keys: field.split('.').filter((key) => key !== ''), path };
}

/** `-` is standard input. */
export async function uploadFile(
  client: HostClient,
  path: string,
  { name = path === '-' ? '' : basename(path), type = TYPES[extname(name).toLowerCase()] }: Partial<Upload> = {},
): Promise<Upload> {
  if (path === '-') return client.files.upload(process.stdin, { name, type });
  if (!existsSync(path)) throw new Error(`there is no file at ${path}`);
  if (statSync(path).isDirectory()) throw new Error(`${path} is a folder; give a file`);
  return client.files.upload((await open(path)).createReadStream(), { name, type });
}

/** Uploads the files, and puts their references in an input. */
export async function withFiles(client: HostClient, input: unknown, { file = [] }: FileFlags): Promise<unknown> {
  let result = input;
  for (const { keys, path } of file) result = withMember(result, keys, await uploadFile(client, path));
  return result;
}

/** The same for JSON text, which keeps every digit. */
export async function textWithFiles<Json extends string | Uint8Array>(
  client: HostClient,
  json: Json,
  flags: FileFlags,
): Promise<Json | string> {
  if (!flags.file) return json;
  let input: unknown;
  try {
    input = readVerbatim((typeof json === 'string' ? json : new TextDecoder().decode(json)) || 'null');
  } catch {
    refuse('bad-input', 'the input is not valid JSON');
  }
  return writeExactly(await withFiles(client, input, flags));
}

/** What is missing on the way is made: a list for a number, else an object. */
function withMember(value: unknown, [key, ...rest]: readonly string[], member: unknown): unknown {
  if (key === undefined) return member;
  const holder = value ?? (/^\d+$/.test(key) ? [] : {});
  if (Array.isArray(holder) && /^\d+$/.test(key) && Number(key) <= holder.length)
    return holder.toSpliced(Number(key), 1, withMember(holder[Number(key)], rest, member));
  if (!isObject(holder)) throw new Error(`--file names the field ${key}, for which the input has no place`);
  setOwn(holder, key, withMember(getOwn(holder, key), rest, member));
  return holder;
}

/** One file is saved as the path, unless that is a folder. In a folder, no file is replaced. */
export async function saveFiles(client: HostClient, output: unknown, { save: path }: FileFlags): Promise<void> {
  if (path === undefined) return;
  const files = uploadsIn(output);
  if (files.length === 0) throw new Error('--save found no file in the output');
  const isFolder = files.length > 1 || /[/\\]$/.test(path) || statSync(path, { throwIfNoEntry: false })?.isDirectory();
  for (const file of files) {
    const target = isFolder ? freePath(path, file) : path;
    await downloadFile(client, file, target);
    process.stderr.write(`Saved ${plain(target)}\n`);
  }
}

/** A download that breaks leaves the path as it was. `-` is standard output. */
export async function downloadFile(client: HostClient, file: Pick<Upload, 'id'>, path: string): Promise<void> {
  const there = statSync(path, { throwIfNoEntry: false });
  if (path !== '-' && there?.isDirectory()) throw new Error(`${path} is a folder; give the path of a file`);
  const content = whole(await client.files.download(file), file.id);
  if (path === '-') {
    // A pipeline would hand its failure to the output, which then ends the command without a word.
    for await (const chunk of content) if (!process.stdout.write(chunk)) await once(process.stdout, 'drain');
    return;
  }
  // A device or a pipe must not be replaced.
  if (there && !there.isFile()) return pipeline(content, createWriteStream(path));
  const draft = join(dirname(path), `.riser-${process.pid}.part`);
  const interrupt = (signal: NodeJS.Signals): void => {
    rmSync(draft, { force: true });
    process.kill(process.pid, signal);
  };
  await mkdir(dirname(path), { recursive: true });
  for (const signal of INTERRUPTS) process.once(signal, interrupt);
  try {
    await pipeline(content, createWriteStream(draft));
    await rename(draft, path);
  } finally {
    for (const signal of INTERRUPTS) process.off(signal, interrupt);
    await rm(draft, { force: true });
  }
}

async function* whole(content: Readable, id: string): AsyncGenerator<Buffer> {
  try {
    for await (const chunk of content) yield chunk as Buffer;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'ECONNRESET') throw error;
    throw new Error(`the download of ${id} was cut short, since the host or its store has failed; try again`);
  }
}

/** A file's name is a stranger's word, so it can name neither another folder nor a hidden file. */
function freePath(folder: string, { id, name }: Upload): string {
  const last = name.split(/[/\\]/).at(-1)!;
  const safe =
    last
      .replace(/[\p{C}<>:"|?*]/gu, '_')
      .slice(-MAX_NAME_LENGTH)
      .replace(/^[.\s-]+/, '') || id;
  const [stem, extension] = [basename(safe, extname(safe)), extname(safe)];
  let path = join(folder, safe);
  for (let copy = 2; existsSync(path); copy++) path = join(folder, `${stem}-${copy}${extension}`);
  return path;
}
