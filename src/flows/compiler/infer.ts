/*
 * Gives each part of an expression its shape. The library's checker cannot do this: it knows no "X or null", does not
 * look into has() or `.?`, and takes a record for a class. So fields are followed here, and operators are left to it.
 *
 * The same walk estimates the cost, and notes the edits that make the expression run alike on every host.
 */
import type { ASTNode } from '@marcbachmann/cel-js';
import { ADDED, RENAMED } from '../cel/environment.ts';
import { NAMESPACES } from '../cel/extensions.ts';
import { statusVariable } from '../plan.ts';
import { Edits } from './edits.ts';
import { elementOf, memberOf, valueInOptional } from './members.ts';
import { BUILT_IN_NAMES, type Names } from './names.ts';
import type { Unmarked } from './optional-marks.ts';
import { sampleOf, shapeByLibrary } from './overloads.ts';
import { FaultError, suggest, textRemedy } from './problems.ts';
import { BOOL, DYN, holdsSecret, join, listOf, mapOf, type Shape } from './shapes.ts';

type Node<Op extends ASTNode['op']> = Extract<ASTNode, { op: Op }>;

/** The size that the estimate takes for a collection whose schema sets no smaller one. */
const ASSUMED_SIZE = 1000;
const COMPREHENSIONS = new Set(['all', 'exists', 'exists_one', 'map', 'filter', 'sortBy']);
const OPTIONAL_MACROS = new Set(['optMap', 'optFlatMap']);
/** Methods that give a list of the same items, and those that give one of the items. */
const KEEPS_ITEMS = new Set(['slice', 'sort', 'distinct', 'reverse']);
const PICKS_ITEM = new Set(['first', 'last']);
/** After these, a method call applies to the whole of the node. */
const POSTFIX = new Set(['id', '.', '[]', 'call', 'rcall']);
/** CEL would work out a date or a telephone number. */
const NO_SUM = /^\d+(?:-\d+){2,}$|^\d+\/\d+\/\d+$|^\d{4}-\d\d$|^\d{3}-\d{4}$/;

export class Inference {
  readonly edits: Edits;
  readonly reads = new Set<string>();
  cost = 0;
  readonly #written: Unmarked;
  readonly #names: Names;
  #locals: ReadonlyMap<string, Shape> = new Map();
  #repeats = 1;

  constructor(written: Unmarked, names: Names) {
    this.edits = new Edits(written.source);
    this.#written = written;
    this.#names = names;
  }

  shapeOf(node: ASTNode): Shape {
    this.cost += this.#repeats;
    const shape = this.#infer(node);
    if (shape.kind === 'double' && POSTFIX.has(node.op)) this.edits.insert(node.end, ADDED.double);
    return shape;
  }

  #infer(node: ASTNode): Shape {
    switch (node.op) {
      case 'value':
        // As a dyn, null may stand beside any type, as it may in JSON.
        if (node.args === null) this.edits.replace(node, 'dyn(null)');
        return shapeByLibrary(this.edits.textOf(node), node.start);
      case 'id':
        return this.#variable(node);
      case '.':
      case '.?':
        return this.#status(node) ?? this.#member(node, node.args[1]);
      case '[]':
      case '[?]':
        this.shapeOf(node.args[1]);
        return this.#member(node, keyOf(node.args[1]));
      case 'list': {
        const items = this.#members(
          node,
          node.args.map((item) => [item, item]),
        );
        return { ...listOf(join(items)), items, maxItems: items.length };
      }
      case 'map':
        return this.#map(node);
      case '?:': {
        const [condition, ...branches] = node.args;
        this.#condition(condition);
        return join(branches.map((branch) => this.shapeOf(branch)));
      }
      case 'call':
        return this.#function(node);
      case 'rcall':
        if (OPTIONAL_MACROS.has(node.args[0])) return this.#optionalMacro(node);
        return COMPREHENSIONS.has(node.args[0]) ? this.#comprehension(node) : this.#method(node);
      case '!_':
      case '-_':
        return this.#apply(node, [this.shapeOf(node.args)], ([operand]) => `${node.op[0]}${operand}`);
      default:
        return this.#operator(node);
    }
  }

  #variable({ args: name, start }: Node<'id'>): Shape {
    const local = this.#locals.get(name);
    if (local) return local;
    if (BUILT_IN_NAMES.has(name)) return shapeByLibrary(name, start);
    const variable = this.#names.find(name);
    if (variable) this.reads.add(name);
    if (variable) return variable.shape();
    const { source } = this.#written;
    const asName = suggest(name, [...this.#locals.keys(), ...this.#names.all()], 'names here');
    const remedy = source === name ? `${textRemedy(source)} ${asName}` : `${asName} ${textRemedy(source)}`;
    throw new FaultError({ code: 'unknown-step', message: `nothing is named ${name}`, remedy, offset: start });
  }

  /** The name in `steps.<name>`. */
  #stepIn(node: ASTNode): string | undefined {
    if (node.op !== '.' && node.op !== '.?') return undefined;
    const [holder, name] = node.args;
    return holder.op === 'id' && holder.args === 'steps' && !this.#locals.has('steps') ? name : undefined;
  }

  #status(node: Node<'.' | '.?'>): Shape | undefined {
    const name = this.#stepIn(node);
    if (name === undefined) return undefined;
    const variable = this.#names.find(name);
    const status = variable?.status;
    if (!status) {
      const remedy = variable ? `Write ${name}, without steps.` : suggest(name, this.#names.all(), 'names here');
      throw new FaultError({ code: 'unknown-step', message: `no step is named ${name}`, remedy, offset: node.start });
    }
    this.reads.add(statusVariable(name));
    this.edits.replace(node, statusVariable(name));
    return status;
  }

  #member(node: Node<'.' | '.?' | '[]' | '[?]'>, key: string | undefined): Shape {
    const holder = this.shapeOf(node.args[0]);
    const place = { holder: this.edits.textOf(node.args[0]), offset: node.pos, step: this.#stepIn(node.args[0]) };
    const member = memberOf(holder.kind === 'optional' ? holder.value : holder, key, place);
    if (member.secret && this.#names.isInRun && this.#names.find(rootOf(node) ?? '')?.isFrozen) {
      const message = `${this.edits.textOf(node)} is secret, so the bake does not store it`;
      const remedy = 'Fetch it in a step that is not infra.';
      throw new FaultError({ code: 'secret-in-bake', message, remedy, offset: node.start });
    }
    return holder.kind === 'optional' || node.op.includes('?') ? { kind: 'optional', value: member } : member;
  }

  /** The shapes of a list's or a map's members, each given by its first node and its value. `?` drops an empty one. */
  #members(holder: ASTNode, members: readonly (readonly [ASTNode, ASTNode])[]): Shape[] {
    const marked: number[] = [];
    const shapes = members.map(([first, value], index) => {
      const shape = this.shapeOf(value);
      const from = members[index - 1]?.[1].end ?? holder.start;
      if (!this.#written.marks.some((at) => from <= at && at < first.start)) return shape;
      marked.push(index);
      return valueInOptional(shape, { holder: this.edits.textOf(value), offset: value.start });
    });
    if (marked.length > 0) this.edits.insert(holder.end, ADDED.present(marked));
    return shapes;
  }

  #map(node: Node<'map'>): Shape {
    for (const [key] of node.args) this.shapeOf(key);
    const fields = this.#members(node, node.args).map((shape, index) => ({ key: keyOf(node.args[index]![0]), shape }));
    if (fields.some(({ key }) => key === undefined)) return mapOf(join(fields.map(({ shape }) => shape)));
    return { kind: 'object', isWritten: true, fields: new Map(fields.map(({ key, shape }) => [key!, () => shape])) };
  }

  #function(node: Node<'call'>): Shape {
    const [name, args] = node.args;
    if (name === 'has' && args.length === 1) {
      this.#infer(args[0]!);
      return BOOL;
    }
    if (RENAMED.has(name)) this.edits.insert(node.start + name.length, '_');
    const operands = args.map((argument) => this.shapeOf(argument));
    return this.#apply(node, operands, (samples) => `${RENAMED.has(name) ? `${name}_` : name}(${samples.join()})`);
  }

  #method(node: Node<'rcall'>): Shape {
    const [name, receiver, args] = node.args;
    if (RENAMED.has(name)) this.edits.insert(this.edits.methodAt(receiver) + name.length, '_');
    const operands = args.map((argument) => this.shapeOf(argument));
    if (receiver.op === 'id' && (Object.hasOwn(NAMESPACES, receiver.args) || receiver.args === 'optional')) {
      return this.#apply(node, operands, (samples) => `${receiver.args}.${name}(${samples.join()})`);
    }
    const holder = this.shapeOf(receiver);
    if (holder.kind === 'optional' && name === 'value') return holder.value;
    if (holder.kind === 'optional' && name === 'orValue') return join([holder.value, ...operands]);
    if (holder.kind === 'optional' && name === 'or') return join([holder, ...operands]);
    const call = ([self, ...samples]: string[]): string => `(${self}).${name}(${samples.join()})`;
    const shape = this.#apply(node, [holder, ...operands], call);
    if (holder.kind !== 'list') return shape;
    if (PICKS_ITEM.has(name)) return { kind: 'optional', value: holder.item() };
    return KEEPS_ITEMS.has(name) ? { ...holder, items: undefined } : shape;
  }

  #comprehension({ args: [name, receiver, args], pos }: Node<'rcall'>): Shape {
    const range = this.shapeOf(receiver);
    const [variable, ...bodies] = args;
    if (variable?.op !== 'id' || bodies.length === 0) return shapeByLibrary(`[0].${name}()`, pos);
    const item = elementOf(range, { holder: this.edits.textOf(receiver), offset: pos });
    this.edits.insert(this.edits.methodAt(receiver), `${ADDED.range.slice(1)}.`);

    const [locals, repeats] = [this.#locals, this.#repeats];
    const maxItems = Math.min((range.kind === 'list' ? range.maxItems : undefined) ?? Infinity, ASSUMED_SIZE);
    this.#locals = new Map(locals).set(variable.args, item);
    this.#repeats *= maxItems;
    const mapped = name === 'map' ? this.shapeOf(bodies.pop()!) : item;
    if (name === 'sortBy') this.#sortKey(bodies.pop()!);
    for (const condition of bodies) this.#condition(condition);
    [this.#locals, this.#repeats] = [locals, repeats];
    return name === 'map' || name === 'filter' || name === 'sortBy' ? { ...listOf(mapped), maxItems } : BOOL;
  }

  #sortKey(node: ASTNode): void {
    const sample = sampleOf(this.shapeOf(node));
    shapeByLibrary(`(${sample}) < (${sample})`, node.start);
  }

  #optionalMacro({ args: [name, receiver, [variable, body]], pos }: Node<'rcall'>): Shape {
    if (variable?.op !== 'id' || !body) return shapeByLibrary(`optional.none().${name}()`, pos);
    const value = valueInOptional(this.shapeOf(receiver), { holder: this.edits.textOf(receiver), offset: pos });
    const locals = this.#locals;
    this.#locals = new Map(locals).set(variable.args, value);
    const mapped = this.shapeOf(body);
    this.#locals = locals;
    const place = { holder: this.edits.textOf(body), offset: body.start };
    return { kind: 'optional', value: name === 'optMap' ? mapped : valueInOptional(mapped, place) };
  }

  #operator(node: ASTNode): Shape {
    const operands = node.args as [ASTNode, ASTNode];
    refuseNoSum(this.edits.textOf(node), node.start);
    const [left, right] = operands.map((operand) => this.shapeOf(operand)) as [Shape, Shape];
    if (node.op === 'in' && POSTFIX.has(operands[1].op)) this.edits.insert(operands[1].end, ADDED.metered);
    if (node.op === '+' && left.kind === 'list' && right.kind === 'list') return join([listOf(left.item()), right]);
    const areNumbers = [left, right].every(({ kind }) => kind === 'int' || kind === 'uint' || kind === 'double');
    if ((node.op === '==' || node.op === '!=') && areNumbers) return BOOL;
    return this.#apply(node, [left, right], ([a, b]) => `(${a}) ${node.op} (${b})`);
  }

  #condition(node: ASTNode): void {
    shapeByLibrary(`(${sampleOf(this.shapeOf(node))}) ? 0 : 0`, node.start);
  }

  /** What is made from a secret is a secret, unless it is only a yes or a no. */
  #apply(node: ASTNode, operands: Shape[], write: (samples: string[]) => string): Shape {
    const shape = shapeByLibrary(write(operands.map((operand) => sampleOf(operand))), node.start);
    const isUncertain = (shape.kind === 'int' || shape.kind === 'double') && node.op.length === 1;
    const result = isUncertain && operands.some(({ kind }) => kind === 'dyn') ? DYN : shape;
    return shape.kind !== 'bool' && operands.some(holdsSecret) ? { ...result, secret: true } : result;
  }
}

function refuseNoSum(text: string, offset: number): void {
  if (!NO_SUM.test(text)) return;
  const remedy = `${textRemedy(text)} For arithmetic, put spaces around the operators.`;
  throw new FaultError({ code: 'cel-error', message: `${text} would be worked out as arithmetic`, remedy, offset });
}

function keyOf(node: ASTNode): string | undefined {
  return node.op === 'value' && typeof node.args === 'string' ? node.args : undefined;
}

/** The variable that a chain of selections starts from. */
function rootOf(node: ASTNode): string | undefined {
  if (node.op === 'id') return node.args;
  return node.op === '.' || node.op === '.?' || node.op === '[]' || node.op === '[?]'
    ? rootOf(node.args[0])
    : undefined;
}
