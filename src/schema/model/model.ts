import { remember } from '../../common/memo.ts';
import type { Schema } from '../contract.ts';
import { SchemaDocument, unionsOf } from './document.ts';
import { Flattener, TagFinder } from './flatten.ts';
import { EmptyValues, type Identity, LazyNode, type NodeTools } from './lazy-node.ts';
import { ALL_TYPES, commonTypes, type Position, type SchemaNode } from './node.ts';

/** The nodes of one schema. node.ts describes them. */
export interface Model {
  readonly root: SchemaNode;
  readonly document: SchemaDocument;
  /** The node of a subschema of the document, on its own. */
  readonly nodeOf: (schema: Schema) => SchemaNode;
}

/** The model of a schema that `readSchema` returned. It costs nothing until its nodes are visited. */
export function modelOf(schema: Schema): Model {
  const nodes = new NodeTable(schema);
  const nodeOf = (subschema: Schema): SchemaNode => nodes.nodeAt({ schemas: [subschema] });
  return { root: nodeOf(schema), document: nodes.document, nodeOf };
}

class NodeTable implements NodeTools {
  readonly document: SchemaDocument;
  readonly flattener: Flattener;
  readonly emptyValues: EmptyValues;
  readonly tags = new TagFinder(this);
  readonly #nodes = new Map<string, SchemaNode>();
  readonly #alone = new Map<Schema, SchemaNode>();

  constructor(root: Schema) {
    this.document = new SchemaDocument(root);
    this.flattener = new Flattener(this.document);
    this.emptyValues = new EmptyValues(this.document);
  }

  nodeAt(position: Position): SchemaNode {
    const { schemas, mentioned, settled } = position;
    if (schemas.length !== 1 || mentioned?.length || settled) return this.#intern(position);
    return remember(this.#alone, schemas[0]!, () => this.#intern(position));
  }

  #intern(position: Position): SchemaNode {
    const identity = this.#identify(position);
    const { parts, unions, inherited, defaultHolder, types, nullable, namesNull } = identity;
    const lists = [parts, unions, inherited, defaultHolder ? [defaultHolder] : []];
    const ids = lists.map((list) => list.map((object) => this.document.idOf(object)).sort((a, b) => a - b));
    const undeclared = position.undeclared === true && inherited.length > 0;
    const key = [...ids, [...types], nullable, namesNull, undeclared].join('|');
    return remember(this.#nodes, key, () => new LazyNode(this.#nodes.size, position, identity, this));
  }

  #identify(position: Position): Identity {
    const { schemas, mentioned = [] } = position;
    const typeSets = schemas.map((schema) => this.document.typesOf(schema));
    const types = typeSets.reduce(commonTypes, ALL_TYPES);
    const nullable = schemas.every((schema) => this.emptyValues.admits(schema, 'null'));
    const { parts, unions } = this.flattener.flatten(position);
    return {
      parts,
      unions,
      inherited: this.flattener.reach(mentioned),
      types,
      nullable,
      namesNull: nullable && (types.size < ALL_TYPES.size || this.#hasNullBranch(schemas)),
      defaultHolder: this.document.defaultHolder(schemas),
    };
  }

  #hasNullBranch(schemas: readonly Schema[]): boolean {
    const reached = new Set(schemas);
    for (const schema of reached) {
      if (typeof schema === 'boolean') continue;
      const branches = unionsOf(schema).flat();
      if (branches.some((branch) => this.emptyValues.isOnlyNull(branch))) return true;
      for (const inner of this.document.included(schema)) reached.add(inner);
    }
    return false;
  }
}
