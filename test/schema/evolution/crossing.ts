// Tests a verdict against the real decoders, with generated payloads. It shares no code with the checker.

import { isDeepStrictEqual } from 'node:util';
import { parseExactly, writeExactly } from '../../../src/common/exact-json.ts';
import { DecodeError, type Role, type Schema } from '../../../src/schema/contract.ts';
import { compileDecoder } from '../../../src/schema/decoder.ts';
import type { Verdict } from '../../../src/schema/evolution/finding.ts';
import { modelOf } from '../../../src/schema/model/model.ts';
import { chooser, sampleOf } from '../generators/values.ts';

/** A payload with more keys than this is large. */
const SMALL_PAYLOAD_KEYS = 20;
/** How many times a key with the same value at the same path is left out of large payloads. */
const OMISSIONS = 3;

export interface Crossing {
  /** Payloads that their own version accepted, and that were put to the other. */
  readonly tried: number;
  readonly fault?: string;
}

/**
 * An `additive` change lets payloads cross both ways. An `ordered` one lets them cross the way that existing callers
 * need: old inputs to a new host, and new outputs to an old caller. Either way, shared fields arrive intact.
 */
export function cross(before: Schema, after: Schema, role: Role, verdict: Verdict, payloads: number): Crossing {
  const ways = [
    { writer: before, reader: after, neededBy: 'input' },
    { writer: after, reader: before, neededBy: 'output' },
  ].filter(({ neededBy }) => verdict === 'additive' || (verdict === 'ordered' && neededBy === role));

  let tried = 0;
  for (const { writer, reader, neededBy } of ways) {
    const [write, read] = [writer, reader].map((schema) => decoding(schema, role));
    const prune = decoding(writer, role, true);
    const { root } = modelOf(writer);
    const choose = chooser(1);
    const omissions = new Map<string, number>();
    for (let count = 0; count < payloads; count++) {
      // A caller sends the fields that it knows, and a host sends its output with the missing ones filled in.
      const sample = sampleOf(root, choose);
      const payload = role === 'input' ? prune(sample) : write(sample);
      const written = payload instanceof Error ? payload : write(payload);
      if (written instanceof Error) continue;
      tried++;
      const arrived = read(payload);
      const lost =
        arrived instanceof Error
          ? arrived.message
          : lossIn(verdict === 'additive' ? written : payload, arrived, neededBy === 'input');
      const fault = (sent, what) => `${writeExactly(sent)} from ${writer === before ? 'before' : 'after'}: ${what}`;
      if (lost) return { tried, fault: fault(payload, lost) };
      if (role === 'output') continue;
      // Pruning writes out renames and required defaults, which a caller is free to leave to the host.
      const terse = withOneKeyLess(payload, omissions).find(
        (each) => isDeepStrictEqual(write(each), written) && read(each) instanceof Error,
      );
      if (terse) return { tried, fault: fault(terse, read(terse)) };
    }
  }
  return { tried };
}

/** Each of these is decoded whole, so the work for a large payload would grow with the square of its size. */
function withOneKeyLess(payload, omissions: Map<string, number>): unknown[] {
  const members = membersOf(payload, []);
  const isDue = ({ path, value }) => {
    const id = writeExactly([path, value]);
    omissions.set(id, (omissions.get(id) ?? 0) + 1);
    return omissions.get(id)! <= OMISSIONS;
  };
  const chosen = members.length > SMALL_PAYLOAD_KEYS ? members.filter(isDue) : members;
  return chosen.map(({ path }) => without(payload, path));
}

type Path = (string | number)[];

/** The members of objects, at any depth. */
function membersOf(value, path: Path): { path: Path; value: unknown }[] {
  if (typeof value !== 'object' || value === null) return [];
  if (Array.isArray(value)) return value.flatMap((item, at) => membersOf(item, [...path, at]));
  return Object.entries(value).flatMap(([key, member]) => [
    { path: [...path, key], value: member },
    ...membersOf(member, [...path, key]),
  ]);
}

function without(value, [step, ...below]: Path): unknown {
  if (Array.isArray(value)) return value.with(step, without(value[step], below));
  const { [step]: member, ...rest } = value;
  return below.length === 0 ? rest : { ...value, [step]: without(member, below) };
}

function decoding(schema: Schema, role: Role, relay = false) {
  const decoder = compileDecoder(schema, { role, relay });
  return (value: unknown): unknown => {
    try {
      return parseExactly(decoder.rewrite(writeExactly(value)), false);
    } catch (error) {
      if (error instanceof DecodeError) return error;
      throw error;
    }
  };
}

/** The old version may lack fields of the new one, but not the other way round. */
function lossIn(sent, arrived, keepsAll: boolean, path = ''): string | undefined {
  if (typeof sent !== 'object' || sent === null || typeof arrived !== 'object' || arrived === null) {
    return sent === arrived ? undefined : `${path} was ${writeExactly(sent)} and became ${writeExactly(arrived)}`;
  }
  const keys = Object.keys(sent).filter((key) => keepsAll || Object.hasOwn(arrived, key));
  return keys.map((key) => lossIn(sent[key], arrived[key], keepsAll, `${path}/${key}`)).find(Boolean);
}
