// The commands that earlier releases gave for a value that no payload held. Only a replay still takes these ways.
// This file runs in Temporal's sandbox.
import { patched, type Payload } from '@temporalio/workflow';
import type { ValueRef } from '../../interpreter/value-refs.ts';
import { parseValue } from '../../json.ts';
import { binaryPayload, toPayload } from '../recorded/protocol.ts';

/** What those releases took for Temporal's limit. */
export const RELEASED_LIMIT_BYTES = 2 * 1024 * 1024 - 4096;

const PIECE_BYTES = 1024 * 1024;

/** False while a run replays what such a release did. It adds to the history, so ask only about a large payload. */
export function sendsWhole(): boolean {
  return patched('riser-whole-payloads');
}

export function goesWhole({ data }: Payload): boolean {
  return (data?.length ?? 0) <= RELEASED_LIMIT_BYTES || sendsWhole();
}

/** The arguments of `RiserFlowKeep`, whose results make up a reference with `pieces`. */
export function piecesOf(ref: ValueRef): Payload[] {
  const json = toPayload(ref).data!;
  return Array.from({ length: Math.ceil(json.length / PIECE_BYTES) }, (_, index) =>
    binaryPayload(json.slice(index * PIECE_BYTES, (index + 1) * PIECE_BYTES)),
  );
}

/** Joins the results of `RiserFlowRead`. */
export function refInPieces(pieces: readonly Payload[]): ValueRef {
  const decoder = new TextDecoder();
  return parseValue(pieces.map(({ data }) => decoder.decode(data!, { stream: true })).join('')) as ValueRef;
}
