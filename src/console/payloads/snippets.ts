// One call, written for each kind of caller. A payload stays data in all of them, whatever it holds.
import { hasFields } from '../api/json.ts';

export interface Call {
  /** The host's address. */
  url: string;
  name: string;
  isDirect: boolean;
  input: unknown;
  hasToken: boolean;
}

export const SNIPPETS = { curl, CLI: cli, TypeScript: typeScript };

function curl({ url, name, isDirect, input, hasToken }: Call): string {
  const lines = [
    `curl ${quoted(`${url}/v1/activities/${name}/${isDirect ? 'call' : 'run'}`)}`,
    ...(hasToken ? ['-H "Authorization: Bearer $RISER_TOKEN"'] : []),
    `-H 'Content-Type: application/json'`,
    `--data-raw ${quoted(JSON.stringify(input))}`,
  ];
  return lines.join(' \\\n  ');
}

function cli({ url, name, isDirect, input }: Call): string {
  const json = JSON.stringify(input);
  const payload = json.startsWith('-') ? `-- ${quoted(json)}` : quoted(json);
  return `riser call ${name}${isDirect ? ' --direct' : ''} --url ${quoted(url)} \\\n  ${payload}`;
}

function typeScript({ url, name, isDirect, input }: Call): string {
  return [
    "import { createClient } from 'riser-host/client';",
    '',
    `const client = createClient({ url: ${JSON.stringify(url)} });`,
    `const output = await client.${isDirect ? 'call' : 'run'}("${name}", ${literal(input, '')});`,
  ].join('\n');
}

function quoted(word: string): string {
  return /^[\w:/.-]+$/.test(word) ? word : `'${word.replaceAll("'", String.raw`'\''`)}'`;
}

function literal(value: unknown, indent: string): string {
  if (Array.isArray(value)) return `[${value.map((item) => literal(item, indent)).join(', ')}]`;
  if (!hasFields(value)) {
    const json = JSON.stringify(value);
    return /^-?\d+$/.test(json) && !Number.isSafeInteger(Number(json)) ? `${json}n` : json;
  }
  const inner = `${indent}  `;
  const lines = Object.entries(value).map(([key, member]) => `${inner}${keyOf(key)}: ${literal(member, inner)},\n`);
  return lines.length === 0 ? '{}' : `{\n${lines.join('')}${indent}}`;
}

/** Written plainly, `__proto__` would set the prototype. */
function keyOf(key: string): string {
  if (key === '__proto__') return '["__proto__"]';
  return /^[A-Za-z_$][\w$]*$/.test(key) ? key : JSON.stringify(key);
}
