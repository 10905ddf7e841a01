import { type ReactNode, useState } from 'react';
import type { Schema } from '../../schema/contract.ts';
import { Json } from '../parts/code.tsx';
import { Switch } from '../parts/controls.tsx';
import { Card } from '../parts/layout.tsx';
import { Empty, Tag } from '../parts/states.tsx';
import { branchName, choicesOf, limitsOf, type Member, Shape, typeOf } from './shape.ts';

/** A field with more siblings than this, or deeper than the first level, starts folded. */
const MOST_OPEN = 8;

export function ContractView({ input, output }: { input?: Schema; output?: Schema }): ReactNode {
  return (
    <div className="columns">
      <SchemaCard title="Input" schema={input} />
      <SchemaCard title="Output" schema={output} />
    </div>
  );
}

function SchemaCard({ title, schema }: { title: string; schema: Schema | undefined }): ReactNode {
  const [view, setView] = useState<'Tree' | 'Schema'>('Tree');
  if (schema === undefined) {
    return (
      <Card title={title}>
        <Empty title="Plain JSON">It has no schema, so any value passes.</Empty>
      </Card>
    );
  }
  const shape = Shape.of(schema);
  const isObjectOnly = shape.type === 'object' && shape.members.length > 0 && limitsOf(shape).length === 0;
  const top = isObjectOnly ? childrenOf(shape) : [{ name: title.toLowerCase(), isRequired: false, shape }];
  return (
    <Card
      title={title}
      aside={<Switch label={`${title} as`} choices={['Tree', 'Schema']} value={view} onChange={setView} />}
    >
      {isObjectOnly && shape.description && <p className="verbatim quiet">{shape.description}</p>}
      {view === 'Tree' ? <Tree members={top} startsOpen={top.length <= MOST_OPEN} /> : <Json value={schema} />}
    </Card>
  );
}

function Tree({ members, startsOpen = false }: { members: Member[]; startsOpen?: boolean }): ReactNode {
  return (
    <ul className="tree">
      {members.map((member, index) => (
        <TreeNode key={index} {...member} startsOpen={startsOpen} />
      ))}
    </ul>
  );
}

function TreeNode({ name, isRequired, shape, startsOpen }: Member & { startsOpen: boolean }): ReactNode {
  const [isOpen, setOpen] = useState(startsOpen);
  const children = childrenOf(shape);
  const line = (
    <>
      <span className="wrapped">
        <code className="name">{name}</code>
        <span className="type">{typeOf(shape)}</span>
        {isRequired && <span className="required">required</span>}
        {shape.choices && <code className="string">{choicesOf(shape)}</code>}
        {limitsOf(shape).map((limit) => (
          <Tag key={limit}>{limit}</Tag>
        ))}
      </span>
      {shape.description && <span className="verbatim quiet">{shape.description}</span>}
    </>
  );
  if (children.length === 0) return <li className="leaf">{line}</li>;
  return (
    <li>
      <details open={isOpen} onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
        <summary>{line}</summary>
        {isOpen && <Tree members={children} />}
      </details>
    </li>
  );
}

function childrenOf(shape: Shape): Member[] {
  const part = (name: string, inner: Shape): Member => ({ name, shape: inner, isRequired: false });
  const { branches, items } = shape;
  if (branches.length > 0) return branches.map((branch, index) => part(branchName(branch, index, branches), branch));
  return [
    ...shape.members,
    ...shape.entries.map(([pattern, values]) => part(pattern === '*' ? 'any other key' : `/${pattern}/`, values)),
    ...shape.positions.map((position, index) => part(`[${index}]`, position)),
    ...(items ? [part('each item', items)] : []),
  ];
}
