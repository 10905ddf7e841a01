import { readFileSync } from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { canonical, getOwn, type JsonObject } from '../../src/common/json.ts';
import { childPointer } from '../../src/common/pointer.ts';
import type { Schema } from '../../src/schema/contract.ts';
import { compileDecoder } from '../../src/schema/decoder.ts';
import { readSchema } from '../../src/schema/read.ts';
import { type Figure, jsonFilesIn, readJson, share } from './check.ts';

const VALID_PAYLOADS = 69;

export interface Webhook {
  readonly name: string;
  readonly text: string;
  readonly schema: Schema;
}

/** GitHub's example payloads, each with the schema of its event and action. */
export function readWebhooks(dataFolder: string): Webhook[] {
  const schemas = join(dataFolder, 'octokit-webhooks', 'payload-schemas');
  const examples = join(dataFolder, 'octokit-webhooks', 'payload-examples');
  return jsonFilesIn(examples).map((file) => {
    const text = readFileSync(file, 'utf8');
    const { action = 'event' } = JSON.parse(text) as { action?: string };
    const schema = readSchema(readJson(join(schemas, basename(dirname(file)), `${action}.schema.json`)), {
      origin: 'imported',
      // Their references start from the top folder, not from the event's.
      uri: pathToFileURL(join(schemas, 'event.json')).href,
      load: (uri) => readJson(fileURLToPath(uri)),
    });
    return { name: relative(examples, file), text, schema };
  });
}

/** These schemas are closed, so a valid payload has only declared fields: all of it must come through. */
export function checkWebhooks(dataFolder: string): Figure[] {
  const webhooks = readWebhooks(dataFolder);
  const failures = webhooks.flatMap(({ name, text, schema }) => {
    try {
      const decoder = compileDecoder(schema, { role: 'input', relay: false });
      const lost = lostPaths(JSON.parse(text), JSON.parse(decoder.serialize(decoder.parse(text))), '');
      return lost.length === 0 ? [] : `${name} lost ${lost.join(', ')}`;
    } catch (error) {
      return `${name} is refused: ${(error as Error).message}`;
    }
  });
  const whole = webhooks.length - failures.length;
  const value = share(whole, webhooks.length);
  return [{ name: 'GitHub payloads that decode whole', value, met: whole >= VALID_PAYLOADS, details: failures }];
}

function lostPaths(sent: unknown, seen: unknown, path: string): string[] {
  if (typeof sent !== 'object' || sent === null || typeof seen !== 'object' || seen === null) {
    return canonical(sent) === canonical(seen) ? [] : [path];
  }
  return Object.entries(sent).flatMap(([key, value]) =>
    lostPaths(value, getOwn(seen as JsonObject, key), childPointer(path, key)),
  );
}
