import { hash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdir, readdir, readFile, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { type Context, type PluginContext, readUpload } from 'riser-host/plugin';
import type { CountCardsOutput, GetCardInput, GetCardOutput, SaveCardInput, SaveCardOutput } from './types.gen.ts';

type Config = { folder: string };

export async function SaveCard({ title, attachment }: SaveCardInput, ctx: Context<Config>): Promise<SaveCardOutput> {
  // The key is the same on every attempt, so a retry writes the same card again and not a second one.
  const card: SaveCardOutput = { id: hash('sha256', ctx.info.key).slice(0, 16), title };
  const folder = folderOf(ctx);
  await mkdir(folder, { recursive: true });
  if (attachment) {
    // An upload expires, so what must last is copied.
    const bytes = await readUpload(attachment);
    await writeFile(join(folder, `${card.id}.bin`), bytes);
    card.attachment = { name: attachment.name, size: bytes.length, sha256: hash('sha256', bytes) };
  }
  await writeFile(join(folder, `${card.id}.json`), JSON.stringify(card));
  return card;
}

export async function GetCard({ id }: GetCardInput, ctx: Context<Config>): Promise<GetCardOutput> {
  const file = join(folderOf(ctx), `${id}.json`);
  if (!/^[\da-f]{16}$/.test(id) || !existsSync(file)) return {};
  return { card: JSON.parse(await readFile(file, 'utf8')) as SaveCardOutput };
}

export async function CountCards(_input: unknown, ctx: Context<Config>): Promise<CountCardsOutput> {
  const files = existsSync(folderOf(ctx)) ? await readdir(folderOf(ctx)) : [];
  return { count: files.filter((file) => file.endsWith('.json')).length };
}

function folderOf({ plugin, config }: PluginContext<Config>): string {
  return resolve(plugin.folder, config.folder);
}
