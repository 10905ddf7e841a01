import { Play } from 'lucide-react';
import { type ReactNode, useState } from 'react';
import type { ActivityDetail } from '../../../resources/listings.ts';
import type { Schema } from '../../../schema/contract.ts';
import { path } from '../../api/address.ts';
import { token } from '../../api/http.ts';
import { readJson } from '../../api/json.ts';
import { useCommand } from '../../api/live.ts';
import { usePostOnce } from '../../api/post-once.ts';
import { Badge } from '../../parts/badge.tsx';
import { Code, Json } from '../../parts/code.tsx';
import { Form, Switch } from '../../parts/controls.tsx';
import { Card } from '../../parts/layout.tsx';
import { duration } from '../../parts/quantities.ts';
import { Empty, Failed } from '../../parts/states.tsx';
import { blankPayload, PayloadEditor } from '../../payloads/payload-editor.tsx';
import { Secrecy } from '../../payloads/secrecy.ts';
import { type Call, SNIPPETS } from '../../payloads/snippets.ts';

type Mode = 'Direct' | 'Durable';
type Language = keyof typeof SNIPPETS;

const MEANINGS = { Direct: 'One attempt in this host.', Durable: 'Through Temporal, with retries.' };
const DIRECT_AGAIN = 'Calling again is another attempt, which the handler can recognise by its key.';

export function TryIt({ activity }: { activity: ActivityDetail }): ReactNode {
  const { name, kind, input: schema } = activity;
  const modes: Mode[] = kind === 'workflow' ? ['Durable'] : ['Direct', 'Durable'];
  const [mode, setMode] = useState(modes[0]!);
  const [text, setText] = useState(() => blankPayload(schema));
  const isDirect = mode === 'Direct';
  const post = usePostOnce();
  const call = useCommand(async () => {
    const began = performance.now();
    const address = path`/v1/activities/${name}/${isDirect ? 'call' : 'run'}`;
    const { answer: output } = await post(address, { body: text, advice: isDirect ? DIRECT_AGAIN : undefined });
    return { output, ms: performance.now() - began };
  });
  const { value: input = {} } = readJson(text);

  return (
    <div className="columns">
      <div className="card">
        <Form onSubmit={call.mutate}>
          <PayloadEditor label="Input" schema={schema} text={text} onChange={setText} error={call.error} />
          <div className="form-foot">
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
        <Snippets schema={schema} call={{ url: location.origin, name, isDirect, input, hasToken: !!token.get() }} />
      </div>
    </div>
  );
}

function Snippets({ schema, call }: { schema: Schema | undefined; call: Call }): ReactNode {
  const [language, setLanguage] = useState<Language>('curl');
  const write = SNIPPETS[language];
  const [real, shown] = [write(call), write({ ...call, input: Secrecy.of(schema, call.input).masked(call.input) })];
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
