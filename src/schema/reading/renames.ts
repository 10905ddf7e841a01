import { canonical } from '../json.ts';
import type { Keywords } from '../keywords.ts';
import { modelOf } from '../model/model.ts';
import type { Field } from '../model/node.ts';
import { childPointer } from '../pointer.ts';
import type { Converted } from './converter.ts';
import type { Problems } from './problems.ts';

/** Checks that each `x-renamed-from` names another field of its object, and that the two agree on a default. */
export function checkRenames({ schema: root, sources }: Converted, problems: Problems): void {
  const marked = [...sources.keys()].filter((schema) => 'x-renamed-from' in schema);
  if (marked.length === 0) return;
  const model = modelOf(root);
  const histories = new Map<Keywords, readonly Field[]>();
  for (const schema of sources.keys()) {
    const node = model.nodeOf(schema);
    const nodes = [...node.alternatives, ...(node.tagged?.branches.map((branch) => branch.node) ?? [])];
    for (const history of nodes.flatMap(({ object }) => object.renames)) {
      for (const part of history.slice(0, -1).flatMap((field) => field.node.parts)) histories.set(part, history);
    }
  }
  for (const schema of marked) {
    const { uri, pointer } = sources.get(schema)!;
    const complaint = complaintAbout(schema, histories.get(schema));
    if (complaint) problems.add({ uri, pointer: childPointer(pointer, 'x-renamed-from') }, complaint);
  }
}

function complaintAbout(schema: Keywords, history: readonly Field[] | undefined): string | undefined {
  const oldName = JSON.stringify(schema['x-renamed-from']);
  if (!history) {
    return `"x-renamed-from" names ${oldName}, which is not an older field of this object; keep the old field declared`;
  }
  const defaults = history.flatMap(({ node }) => (node.traits.default ? canonical(node.traits.default.value) : []));
  if (new Set(defaults).size < 2) return undefined;
  return `"x-renamed-from" joins this field to ${oldName}, which has another default; give both the same one`;
}
