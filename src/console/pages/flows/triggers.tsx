import { Zap } from 'lucide-react';
import { type ReactNode, useState } from 'react';
import type { FiredRun, FlowDetail, TriggerListing } from '../../../resources/flows.ts';
import { ROUTES } from '../../../resources/routes.ts';
import type { Schema } from '../../../schema/contract.ts';
import { endpoint, useCommand, usePostOnce } from '../../api.ts';
import { CopyButton, Json } from '../../parts/code.tsx';
import { Form } from '../../parts/controls.tsx';
import { Dialog } from '../../parts/dialogs.tsx';
import { Card, Facts } from '../../parts/layout.tsx';
import { Link } from '../../parts/links.tsx';
import { Badge, Empty, Failed, Tag } from '../../parts/states.tsx';
import { type Column, Table } from '../../parts/table.tsx';
import { blankPayload, PayloadEditor } from '../../payloads/payload-editor.tsx';

export function Triggers({ flow }: { flow: FlowDetail }): ReactNode {
  const [firing, setFiring] = useState<string>();
  const declared = new Map(flow.graph?.triggers.map((trigger) => [trigger.name, trigger]));
  const fireButton = ({ name }: TriggerListing): ReactNode =>
    declared.has(name) && (
      <button className="link" aria-label={`Fire ${name}`} onClick={() => setFiring(name)}>
        <Zap /> Fire
      </button>
    );
  const columns: Column<TriggerListing>[] = [
    { head: 'Trigger', cell: ({ name, description }) => <b title={description}>{name}</b> },
    {
      head: 'Kind',
      cell: ({ kind, recorded }) => (
        <>
          {kind} {!recorded && <Tag>unrecorded</Tag>}
        </>
      ),
    },
    { head: 'State', cell: (trigger) => <State {...trigger} /> },
    { head: 'Address', kind: 'long', cell: (trigger) => <Address {...trigger} /> },
    { head: 'By hand', kind: 'number', cell: fireButton },
  ];
  return (
    <Card title="Triggers">
      <Table
        label="Triggers"
        rows={flow.triggers}
        keyOf={({ name }) => name}
        columns={columns}
        empty={<Empty title="No triggers" />}
      />
      {firing && (
        <FireDialog
          flow={flow.name}
          trigger={firing}
          schema={declared.get(firing)?.event}
          onClose={() => setFiring(undefined)}
        />
      )}
    </Card>
  );
}

function State({ state, decision }: TriggerListing): ReactNode {
  return (
    <>
      <Badge state={state} />
      {decision && (
        <p className="quiet">
          Its schedule stays {decision.schedule} until <code>{decision.reversal}</code>
        </p>
      )}
    </>
  );
}

function Address({ url, methods, holds }: TriggerListing): ReactNode {
  if (url === undefined) return <span className="quiet">{holds}</span>;
  return (
    <span className="address">
      {methods && <Tag>{methods.join(' ')}</Tag>}
      <code>{url}</code>
      <CopyButton text={url} />
    </span>
  );
}

interface FireDialogProps {
  flow: string;
  trigger: string;
  schema: Schema | undefined;
  onClose: () => void;
}

function FireDialog({ flow, trigger, schema, onClose }: FireDialogProps): ReactNode {
  const [text, setText] = useState(() => blankPayload(schema));
  const post = usePostOnce();
  const fire = useCommand(() => post<FiredRun>(endpoint(ROUTES.flows.fire, { name: flow, trigger }), { body: text }));
  return (
    <Dialog label={`Fire ${trigger}`} className="wide" onClose={onClose}>
      <Form onSubmit={fire.mutate}>
        <h2>Fire {trigger}</h2>
        <p className="quiet">
          This starts a real run with the event below. It needs a current bake, and nothing has to listen.
        </p>
        <PayloadEditor label="Event" schema={schema} text={text} onChange={setText} error={fire.error} />
        <Failed error={fire.error} />
        {fire.data && <Fired {...fire.data.answer} />}
        <div className="actions">
          <button type="button" onClick={onClose}>
            Close
          </button>
          <button type="submit" className="primary" disabled={fire.isPending} aria-busy={fire.isPending}>
            Fire it
          </button>
        </div>
      </Form>
    </Dialog>
  );
}

function Fired({ id, recorded, status, replies, result, failure }: FiredRun): ReactNode {
  return (
    <Facts
      of={{
        Outcome: <Badge state={status} />,
        Run: (recorded || status === 'failed') && <Link to="runs" name={id} />,
        Failure: failure && [failure.step, failure.message].filter(Boolean).join(': '),
        Replies: replies.length > 0 && <Json value={replies} />,
        Result: result !== undefined && <Json value={result} />,
      }}
    />
  );
}
