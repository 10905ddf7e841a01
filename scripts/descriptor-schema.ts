// Writes the descriptor's JSON Schema, for editors, from the format that the host itself reads descriptors by.
import { writeFileSync } from 'node:fs';
import { descriptorJsonSchema } from '../src/plugins/descriptor/format.ts';

writeFileSync(
  new URL('../schemas/plugin.schema.json', import.meta.url),
  `${JSON.stringify(descriptorJsonSchema(), null, 2)}\n`,
);
