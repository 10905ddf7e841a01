// Writes the JSON Schemas for editors, from the formats that the host itself reads descriptors and flows by.
import { writeFileSync } from 'node:fs';
import { flowJsonSchema } from '../src/flows/compiler/format.ts';
import { descriptorJsonSchema } from '../src/plugins/descriptor/format.ts';

for (const [name, schema] of Object.entries({ plugin: descriptorJsonSchema(), flow: flowJsonSchema() })) {
  writeFileSync(new URL(`../schemas/${name}.schema.json`, import.meta.url), `${JSON.stringify(schema, null, 2)}\n`);
}
