import { GeneralPath } from '../decoding/general-path.ts';
import { canonical, type JsonObject } from '../json.ts';
import { modelOf } from '../model/model.ts';
import type { SchemaNode } from '../model/node.ts';
import { childPointer } from '../pointer.ts';
import { DecodeError } from '../violation.ts';
import type { Converted } from './converter.ts';
import type { Problems } from './problems.ts';

/** Finds each `default` that its own position would refuse. An author is told; an imported one is dropped. */
export function checkDefaults({ schema: root, sources }: Converted, authored: boolean, problems: Problems): void {
  if (![...sources.keys()].some((schema) => 'default' in schema)) return;
  const model = modelOf(root);
  const path = new GeneralPath(model, { role: 'input', relay: false });
  const bad = new Map<JsonObject, string>();
  const seen = new Set<SchemaNode>();

  const check = (node: SchemaNode): void => {
    const holder = node.parts.find((part) => 'default' in part && isDefaultOf(node, part));
    if (!holder || seen.has(node)) return;
    seen.add(node);
    const complaint = complaintAbout(node, path);
    if (complaint) bad.set(holder, complaint);
  };
  for (const schema of sources.keys()) {
    if (model.document.defaultHolder([schema])) check(model.nodeOf(schema));
    // Where several schemas declare one field, the default of one must suit them all.
    if (!('allOf' in schema || ('$ref' in schema && 'properties' in schema))) continue;
    const node = model.nodeOf(schema);
    const names = node.parts.flatMap((part) => Object.keys(part.properties ?? {}));
    if (new Set(names).size < names.length) for (const field of node.object.fields.values()) check(field.node);
  }

  for (const [holder, complaint] of bad) {
    const { uri, pointer } = sources.get(holder)!;
    if (authored)
      problems.add({ uri, pointer: childPointer(pointer, 'default') }, `${complaint}; correct or remove it`);
    else delete holder.default;
  }
  // Dropping a default can uncover another that it overrode.
  if (!authored && bad.size > 0) checkDefaults({ schema: root, sources, tagHints: [] }, authored, problems);
}

function isDefaultOf({ traits }: SchemaNode, part: JsonObject): boolean {
  return canonical(part.default) === canonical(traits.default?.value);
}

function complaintAbout(node: SchemaNode, path: GeneralPath): string | undefined {
  try {
    path.decode(node, node.traits.default!.value, { direction: 'parse', exact: true, wide: false, dropped: [] });
    return undefined;
  } catch (error) {
    if (!(error instanceof DecodeError)) throw error;
    const { path: where, message } = error.violations[0]!;
    return `"default" does not fit its schema: ${where || 'it'} ${message}`;
  }
}
