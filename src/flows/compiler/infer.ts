/*
 * Gives each part of an expression its shape. Fields are followed here, and operators and functions are looked up in the
 * table that runs them.
 *
 * The same walk estimates the cost, and edits the text to pass on the types that only the compiler knows.
 */
import { CONSTANTS } from '../cel/evaluate.ts';
import { RESTORED, TAKE_DOUBLE } from '../cel/extensions.ts';
import { isOperator } from '../cel/functions.ts';
import { isWrittenOut, type Member, type Node, type NodeOf } from '../cel/syntax.ts';
import { kindOf } from '../cel/values.ts';
import { statusVariable } from '../plan.ts';
import { FaultError, suggest, textRemedy } from '../problems.ts';
import type { Names } from './names.ts';
import { FLOWS, SHARED_READ_REMEDY, sharedRead } from './other-flows.ts';
import {
  checkName,
  elementOf,
  isUnknown,
  memberOf,
  refuseOperands,
  resultOf,
  typeOf,
  valueInOptional,
} from './overloads.ts';
import { BOOL, DYN, holdsSecret, join, listOf, mapOf, type ScalarKind, type Shape } from './shapes.ts';

/** The variable of a macro. */
interface Local {
  readonly shape: Shape;
  readonly isWrittenOut: boolean;
}

/** The size that the estimate takes for a collection whose schema sets no smaller one. */
const ASSUMED_SIZE = 1000;
/** A run must never come near the end of the stack, whose size differs between hosts. */
const MAX_DEPTH = 1000;
/** Methods that give a list of the same items, and those that give one of the items. */
const KEEPS_ITEMS = new Set(['.slice', '.sort', '.distinct', '.reverse']);
const PICKS_ITEM = new Set(['.first', '.last']);
/** Text that CEL would evaluate as arithmetic. */
const DATE_OR_PHONE = /^\d+(?:-\d+){2,}$|^\d+\/\d+\/\d+$|^\d{4}-\d\d$|^\d{3}-\d{4}$/;

export class Inference {
  readonly reads = new Set<string>();
  cost = 0;
  readonly #source: string;
  readonly #names: Names;
  /** Replacements in the source. Those at one position keep their order. */
  readonly #edits: { start: number; end: number; text: string }[] = [];
  #locals: ReadonlyMap<string, Local> = new Map();
  #repeats = 1;
  #depth = 0;

  constructor(source: string, names: Names) {
    this.#source = source;
    this.#names = names;
  }

  shapeOf(node: Node): Shape {
    if (++this.#depth > MAX_DEPTH) {
      const message = `an expression may chain ${MAX_DEPTH} operations`;
      throw new FaultError({ code: 'cost', message, remedy: 'Move the work into an activity.', offset: node.start });
    }
    this.cost += this.#repeats;
    const shape = this.#infer(node);
    const type = mayGiveData(node) ? typeThatJsonLacks(shape) : undefined;
    if (type && !this.#isWrittenOut(node)) this.#insert(node.end, `.${type}_()`);
    this.#depth -= 1;
    return shape;
  }

  /** The source with its edits, as a plan holds it. */
  code(): string {
    let edited = '';
    let from = 0;
    for (const { start, end, text } of this.#edits.toSorted((a, b) => a.start - b.start)) {
      edited += this.#source.slice(from, start) + text;
      from = end;
    }
    return edited + this.#source.slice(from);
  }

  #insert(at: number, text: string): void {
    this.#edits.push({ start: at, end: at, text });
  }

  #textOf({ start, end }: Node): string {
    return this.#source.slice(start, end);
  }

  #infer(node: Node): Shape {
    switch (node.kind) {
      case 'literal':
        return { kind: kindOf(node.value) as ScalarKind };
      case 'name':
        return this.#variable(node);
      case 'field':
        return this.#shared(node) ?? this.#status(node) ?? this.#member(node, node.name);
      case 'index':
        this.shapeOf(node.key);
        return this.#shared(node) ?? this.#member(node, keyOf(node.key));
      case 'list': {
        const items = node.members.map((member) => this.#written(member));
        return { ...listOf(join(items)), items, maxItems: items.length };
      }
      case 'map':
        return this.#map(node);
      case 'call':
        return isOperator(node.name) ? this.#operator(node) : this.#function(node);
      case 'macro':
        return node.name === 'optMap' || node.name === 'optFlatMap' ? this.#optionalMacro(node) : this.#loop(node);
    }
  }

  #isWrittenOut(node: Node): boolean {
    return isWrittenOut(node, (name) => this.#locals.get(name)?.isWrittenOut === true);
  }

  #siteOf(node: Node, offset = node.start): { holder: string; offset: number } {
    return { holder: this.#textOf(node), offset };
  }

  #variable({ name, isGlobal, start }: NodeOf<'name'>): Shape {
    const local = isGlobal ? undefined : this.#locals.get(name);
    if (local) return local.shape;
    const variable = this.#names.find(name);
    if (variable) this.reads.add(name);
    if (variable) return variable.shape();
    if (CONSTANTS.has(name)) return name === 'google' ? DYN : { kind: 'type' };
    if (name === FLOWS && this.#names.stepsOfFlow) {
      const message = 'flows must be followed by a flow and one of its steps';
      throw new FaultError({ code: 'unknown-step', message, remedy: SHARED_READ_REMEDY, offset: start });
    }
    const source = this.#source;
    const asName = suggest(name, [...this.#locals.keys(), ...this.#names.all()], 'names here');
    const remedy = source === name ? `${textRemedy(source)} ${asName}` : `${asName} ${textRemedy(source)}`;
    throw new FaultError({ code: 'unknown-step', message: `nothing is named ${name}`, remedy, offset: start });
  }

  #isOfOtherFlow(node: Node): boolean {
    return rootOf(node) === FLOWS && !this.#locals.has(FLOWS) && !this.#names.find(FLOWS);
  }

  #shared(node: Node): Shape | undefined {
    const { stepsOfFlow } = this.#names;
    const read = stepsOfFlow && this.#isOfOtherFlow(node) ? sharedRead(node, stepsOfFlow) : undefined;
    if (!read) return undefined;
    if (read.shape.secret) this.#refuseSecret(node);
    this.#readAs(node, read.variable);
    return read.shape;
  }

  /** Brackets that open or close inside the node's text stay, so that the others still match. */
  #readAs(node: Node, variable: string): void {
    const unclosed = this.#textOf(node).split('(').length - this.#textOf(node).split(')').length;
    const text = '('.repeat(Math.max(unclosed, 0)) + variable + ')'.repeat(Math.max(-unclosed, 0));
    this.reads.add(variable);
    this.#edits.push({ start: node.start, end: node.end, text });
  }

  #refuseSecret(node: Node): never {
    const message = `${this.#textOf(node)} is secret, so the bake does not store it`;
    const remedy = this.#isOfOtherFlow(node)
      ? 'Fetch it in a step of this flow.'
      : 'Fetch it in a step that is not infra.';
    throw new FaultError({ code: 'secret-in-bake', message, remedy, offset: node.start });
  }

  /** The name in `steps.<name>`. */
  #stepIn(node: Node): string | undefined {
    if (node.kind !== 'field' || node.holder.kind !== 'name' || node.holder.name !== 'steps') return undefined;
    return node.holder.isGlobal || !this.#locals.has('steps') ? node.name : undefined;
  }

  #status(node: NodeOf<'field'>): Shape | undefined {
    const name = this.#stepIn(node);
    if (name === undefined) return undefined;
    const variable = this.#names.find(name);
    const status = variable?.status;
    if (!status) {
      const remedy = variable ? `Write ${name}, without steps.` : suggest(name, this.#names.all(), 'names here');
      throw new FaultError({ code: 'unknown-step', message: `no step is named ${name}`, remedy, offset: node.start });
    }
    this.reads.add(statusVariable(name));
    this.#edits.push({ start: node.start, end: node.end, text: statusVariable(name) });
    return status;
  }

  #member(node: NodeOf<'field' | 'index'>, key: string | undefined, isTested = false): Shape {
    const isVariable = key === 'input' && node.holder.kind === 'name' && !this.#locals.has(node.holder.name);
    const inputVariable = isVariable && this.#names.find(rootOf(node)!)?.inputVariable;
    if (inputVariable) this.#readAs(node.holder, inputVariable);
    const holder = this.shapeOf(node.holder);
    const isOptional = holder.kind === 'optional' || node.isOptional;
    const offset = node.kind === 'field' ? node.at : node.start;
    const site = { ...this.#siteOf(node.holder, offset), step: this.#stepIn(node.holder) };
    const inner = holder.kind === 'optional' ? holder.value : holder;
    // A table that is written out may be asked for a key that it lacks. A contract's field that is not there is a mistake.
    const mayLack = (isOptional || isTested) && inner.kind === 'object' && this.#isWrittenOut(node);
    const member = memberOf(mayLack ? { ...inner, others: inner.others ?? (() => DYN) } : inner, key, site);
    const isFrozen = (): unknown => this.#names.isInRun && this.#names.find(rootOf(node) ?? '')?.isFrozen;
    if (member.secret && (isFrozen() || this.#isOfOtherFlow(node))) this.#refuseSecret(node);
    return isOptional ? { kind: 'optional', value: member } : member;
  }

  #written({ value, isOptional }: Member): Shape {
    const shape = this.shapeOf(value);
    return isOptional ? valueInOptional(shape, this.#siteOf(value)) : shape;
  }

  #map({ members }: NodeOf<'map'>): Shape {
    const hasOtherKeys = members.map(({ key }) => this.shapeOf(key!)).some(({ kind }) => kind !== 'string');
    const fields = members.map((member) => ({ key: keyOf(member.key!), shape: this.#written(member) }));
    if (fields.some(({ key }) => key === undefined)) {
      return { ...mapOf(join(fields.map(({ shape }) => shape))), hasOtherKeys };
    }
    return { kind: 'object', isWritten: true, fields: new Map(fields.map(({ key, shape }) => [key!, () => shape])) };
  }

  #function(node: NodeOf<'call'>): Shape {
    const { name, args, start } = node;
    checkName(name, start);
    if (name === 'has') return this.#has(node);
    const operands = args.map((argument) => this.shapeOf(argument));
    const [first = DYN] = operands;
    if (name === '.or' || name === '.orValue') return this.#alternative(node, operands);
    if (TAKE_DOUBLE.has(name) && args.length === 1 && !this.#isMadeDyn(args[0]!)) {
      this.#insert(node.at + name.length - 'math.'.length, '_');
      return this.#apply({ ...node, name: `${name}_` }, operands);
    }
    const shape = this.#apply(node, operands);
    if (name === 'optional.of') return { ...shape, kind: 'optional', value: first };
    if (name === '.value' && first.kind === 'optional') return valueInOptional(first, this.#siteOf(node));
    if (first.kind !== 'list') return shape;
    if (PICKS_ITEM.has(name)) return { kind: 'optional', value: memberOf(first, undefined, this.#siteOf(node)) };
    return KEEPS_ITEMS.has(name) ? { ...first, items: undefined } : shape;
  }

  /** `dyn(1)` asks for CEL's own choice of overload, in which an int is no double. */
  #isMadeDyn(node: Node): boolean {
    return node.kind === 'call' && node.name === 'dyn' && this.#isWrittenOut(node);
  }

  #has({ args: [field, ...more], start }: NodeOf<'call'>): Shape {
    if (field?.kind !== 'field' || field.isOptional || more.length > 0 || this.#stepIn(field) !== undefined) {
      const remedy = "Write it as in has(card.owner). For any other key, write 'a key' in card.";
      throw new FaultError({ code: 'cel-error', message: 'has() takes one field of a value', remedy, offset: start });
    }
    this.#member(field, field.name, true);
    return BOOL;
  }

  #alternative({ name, start }: NodeOf<'call'>, operands: readonly Shape[]): Shape {
    const [holder, other] = operands as [Shape, Shape];
    const optionals = name === '.or' ? operands : [holder];
    if (operands.length !== 2 || optionals.some((each) => each.kind !== 'optional' && each.kind !== 'dyn')) {
      refuseOperands(name, operands, start);
    }
    const shape = join([name === '.orValue' && holder.kind === 'optional' ? holder.value : holder, other]);
    return holder.secret ? { ...shape, secret: true } : shape;
  }

  #loop(node: NodeOf<'macro'>): Shape {
    const { name, receiver, start } = node;
    const range = this.shapeOf(receiver);
    const item = elementOf(range, this.#siteOf(receiver, start));
    const maxItems = Math.min((range.kind === 'list' ? range.maxItems : undefined) ?? Infinity, ASSUMED_SIZE);
    const repeats = this.#repeats;
    this.#repeats *= maxItems;
    const mapped = this.#withLocal(node, item, () => {
      const conditions = [...node.bodies];
      const shape = name === 'map' ? this.shapeOf(conditions.pop()!) : item;
      if (name === 'sortBy') this.#sortKey(conditions.pop()!);
      for (const condition of conditions) this.#condition(condition);
      return shape;
    });
    this.#repeats = repeats;
    return name === 'map' || name === 'filter' || name === 'sortBy' ? { ...listOf(mapped), maxItems } : BOOL;
  }

  #sortKey(node: Node): void {
    const key = this.shapeOf(node);
    resultOf('<', [key, key], node.start);
  }

  #optionalMacro(node: NodeOf<'macro'>): Shape {
    const [body] = node.bodies as [Node];
    const value = valueInOptional(this.shapeOf(node.receiver), this.#siteOf(node.receiver, node.start));
    const mapped = this.#withLocal(node, value, () => this.shapeOf(body));
    return { kind: 'optional', value: node.name === 'optMap' ? mapped : valueInOptional(mapped, this.#siteOf(body)) };
  }

  #withLocal({ receiver, variable }: NodeOf<'macro'>, shape: Shape, infer: () => Shape): Shape {
    const outer = this.#locals;
    this.#locals = new Map(outer).set(variable, { shape, isWrittenOut: this.#isWrittenOut(receiver) });
    const result = infer();
    this.#locals = outer;
    return result;
  }

  #operator(node: NodeOf<'call'>): Shape {
    const { name, args, start } = node;
    if (name === '?:') {
      this.#condition(args[0]!);
      return join(args.slice(1).map((branch) => this.shapeOf(branch)));
    }
    refuseDateOrPhone(this.#textOf(node), start);
    const operands = args.map((operand) => this.shapeOf(operand));
    if (name === '&&' || name === '||') return operands.every(canBeBool) ? BOOL : refuseOperands(name, operands, start);
    const [left, right] = operands;
    if (name === '==' || name === '!=' || name === 'in') checkButtons(args, operands);
    if (name === '+' && left!.kind === 'list' && right!.kind === 'list') return join([left!, right!].map(anyLength));
    const shape = this.#apply(node, operands);
    // Whether a number without a contract is whole, and so whether the result is, shows only in a run.
    const isUncertain = (shape.kind === 'int' || shape.kind === 'double') && operands.some(isUnknown);
    return isUncertain ? { ...shape, kind: 'dyn' } : shape;
  }

  #condition(node: Node): void {
    const shape = this.shapeOf(node);
    if (canBeBool(shape)) return;
    const message = `a condition must be bool, and this is ${typeOf(shape)}`;
    const remedy = 'Compare it with something, as in size(cards) > 0.';
    throw new FaultError({ code: 'cel-error', message, remedy, offset: node.start });
  }

  /** What is made from a secret is a secret, unless it is a bool. */
  #apply({ name, start }: NodeOf<'call'>, operands: readonly Shape[]): Shape {
    const shape = resultOf(name, operands, start);
    return shape.kind !== 'bool' && operands.some(holdsSecret) ? { ...shape, secret: true } : shape;
  }
}

/** A comparison of a form's pressed button with a name that no button has would quietly never hold. */
function checkButtons(args: readonly Node[], operands: readonly Shape[]): void {
  const buttons = operands.find((operand) => operand.buttons)?.buttons;
  if (!buttons) return;
  for (const node of args.flatMap((each) => (each.kind === 'list' ? each.members.map(({ value }) => value) : each))) {
    if (node.kind !== 'literal' || typeof node.value !== 'string' || buttons.includes(node.value)) continue;
    const message = `the form has no button named ${JSON.stringify(node.value)}`;
    const remedy = suggest(node.value, buttons, 'buttons');
    throw new FaultError({ code: 'cel-error', message, remedy, offset: node.start });
  }
}

function canBeBool(shape: Shape): boolean {
  return shape.kind === 'bool' || isUnknown(shape);
}

function anyLength(list: Shape): Shape {
  return list.kind === 'list' ? { ...listOf(list.item()), secret: list.secret } : list;
}

/** Whether a node may hand on a value as JSON gave it. A method call after such a node applies to the whole of it. */
function mayGiveData(node: Node): boolean {
  if (node.kind === 'call') return node.name === '.orValue' || node.name === '.value';
  return node.kind === 'name' || node.kind === 'field' || node.kind === 'index';
}

/**
 * The type of a value or of its lists' items, if JSON cannot show it. A list may be its own item, so the depth is
 * bounded.
 */
function typeThatJsonLacks(shape: Shape, depth = 0): string | undefined {
  if (shape.kind === 'optional') return typeThatJsonLacks(shape.value, depth);
  if (shape.kind === 'list' && depth < 4) return typeThatJsonLacks(shape.item(), depth + 1);
  return Object.hasOwn(RESTORED, shape.kind) ? shape.kind : undefined;
}

function refuseDateOrPhone(text: string, offset: number): void {
  if (!DATE_OR_PHONE.test(text)) return;
  const remedy = `${textRemedy(text)} For arithmetic, put spaces around the operators.`;
  throw new FaultError({ code: 'cel-error', message: `${text} would be worked out as arithmetic`, remedy, offset });
}

function keyOf(node: Node): string | undefined {
  return node.kind === 'literal' && typeof node.value === 'string' ? node.value : undefined;
}

/** The variable that a chain of selections starts from. */
function rootOf(node: Node): string | undefined {
  if (node.kind === 'name') return node.name;
  return node.kind === 'field' || node.kind === 'index' ? rootOf(node.holder) : undefined;
}
