import { Play } from 'lucide-react';
import { type ReactNode, useState } from 'react';
import { writeExactly } from '../../../common/exact-json.ts';
import { isObject } from '../../../common/json.ts';
import type { ActivityDetail } from '../../../resources/listings.ts';
import { ROUTES } from '../../../resources/routes.ts';
import type { Schema } from '../../../schema/contract.ts';
import { endpoint, token, useCommand, usePostOnce } from '../../api.ts';
import { Code, Json } from '../../parts/code.tsx';
import { Form, Switch } from '../../parts/controls.tsx';
import { Card } from '../../parts/layout.tsx';
import { duration } from '../../parts/quantities.tsx';
import { Badge, Empty, Failed } from '../../parts/states.tsx';
import { blankPayload, PayloadEditor } from '../../payloads/payload-editor.tsx';
import { masked } from '../../payloads/secrecy.ts';
import { readTyped } from '../../payloads/values.ts';

type Mode = 'Direct' | 'Durable';
type Language = keyof typeof SNIPPETS;

const MEANINGS = { Direct: 'One attempt in this host.', Durable: 'Through Temporal, with retries.' };
const DIRECT_AGAIN = 'Calling again is another attempt, which the handler can recognise by its key.';

/** One call, written for each kind of caller. Each quotes the payload, so that nothing in it runs as code. */
const SNIPPETS = { curl, CLI: cli, TypeScript: typeScript };

export function TryIt({ activity }: { activity: ActivityDetail }): ReactNode {
  const { name, kind, input: schema } = activity;
  const modes: Mode[] = kind === 'workflow' ? ['Durable'] : ['Direct', 'Durable'];
  const [mode, setMode] = useState(modes[0]!);
  const [text, setText] = useState(() => blankPayload(schema));
  const isDirect = mode === 'Direct';
  const target = endpoint(isDirect ? ROUTES.direct.call : ROUTES.direct.run, { name });
  const post = usePostOnce();
  const call = useCommand(async () => {
    const began = performance.now();
    const { answer: output } = await post(target, { body: text, advice: isDirect ? DIRECT_AGAIN : undefined });
    return { output, ms: performance.now() - began };
  });
  const { value: input = {} } = readTyped(text);

  return (
    <div className="columns">
      <div className="card">
        <Form onSubmit={call.mutate}>
          <PayloadEditor label="Input" schema={schema} text={text} onChange={setText} error={call.error} />
          <div className="form-foot wrapped">
            <Switch label="Kind of call" choices={modes} value={mode} onChange={setMode} />
            <small>{MEANINGS[mode]}</small>
            <button type="submit" className="primary" disabled={call.isPending} aria-busy={call.isPending}>
              <Play /> Call
            </button>
          </div>
        </Form>
      </div>
      <div className="stack in-view">
        <Card title="Output" aside={call.data && <Badge state="done">{duration(call.data.ms)}</Badge>}>
          <div aria-live="polite">
            {call.isIdle && <Empty title="Not called yet">A call from here is a real one.</Empty>}
            {call.isPending && <div className="loading" />}
            {call.data && <Json value={call.data.output} />}
            <Failed error={call.error} />
          </div>
        </Card>
        <Snippets schema={schema} call={{ name, isDirect, address: target.address, input }} />
      </div>
    </div>
  );
}

function Snippets({ schema, call }: { schema: Schema | undefined; call: Call }): ReactNode {
  const [language, setLanguage] = useState<Language>('curl');
  const write = SNIPPETS[language];
  const [real, shown] = [write(call), write({ ...call, input: masked(schema, call.input) })];
  const languages = Object.keys(SNIPPETS) as Language[];
  return (
    <Card
      title="The same call"
      aside={<Switch label="Language" choices={languages} value={language} onChange={setLanguage} />}
    >
      <Code text={real}>{shown}</Code>
      {shown !== real && <small>Secrets are masked here, and not in a copy.</small>}
    </Card>
  );
}

interface Call {
  name: string;
  isDirect: boolean;
  /** Its path on the host. */
  address: string;
  input: unknown;
}

function curl({ address, input }: Call): string {
  const lines = [
    `curl ${quoted(location.origin + address)}`,
    ...(token.get() ? ['-H "Authorization: Bearer $RISER_TOKEN"'] : []),
    `-H 'Content-Type: application/json'`,
    `--data-raw ${quoted(writeExactly(input))}`,
  ];
  return lines.join(' \\\n  ');
}

function cli({ name, isDirect, input }: Call): string {
  const json = writeExactly(input);
  const payload = json.startsWith('-') ? `-- ${quoted(json)}` : quoted(json);
  return `riser call ${name}${isDirect ? ' --direct' : ''} --url ${quoted(location.origin)} \\\n  ${payload}`;
}

function typeScript({ name, isDirect, input }: Call): string {
  return [
    "import { createClient } from 'riser-host/client';",
    '',
    `const client = createClient({ url: ${JSON.stringify(location.origin)} });`,
    `const output = await client.${isDirect ? 'call' : 'run'}("${name}", ${literal(input, '')});`,
  ].join('\n');
}

function quoted(word: string): string {
  return /^[\w:/.-]+$/.test(word) ? word : `'${word.replaceAll("'", String.raw`'\''`)}'`;
}

function literal(value: unknown, indent: string): string {
  if (Array.isArray(value)) return `[${value.map((item) => literal(item, indent)).join(', ')}]`;
  if (!isObject(value)) {
    const json = writeExactly(value);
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
