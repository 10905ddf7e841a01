import { promisify } from 'node:util';
import { brotliCompress, brotliDecompressSync, constants } from 'node:zlib';
import type { Payload } from '@temporalio/common';
import type { Activity, Learned } from '../../plugins/plugin.ts';
import { Refusal } from '../../plugins/problem.ts';
import type { Contract } from '../../schema/contract.ts';
import { lazy } from '../../schema/memo.ts';
import { jsonInTurns } from '../turns.ts';

const FORMAT = 1;
const ENCODING = 'binary/riser-learned';

/** Contracts repeat each other's schemas, which a wide window finds even at a quick setting. */
const COMPRESSION = { params: { [constants.BROTLI_PARAM_QUALITY]: 4, [constants.BROTLI_PARAM_LGWIN]: 24 } };

/** One description as it was admitted, with a checksum in place of each contract. */
export interface Outline extends Omit<Learned, 'activities'> {
  readonly version?: string;
  readonly release: string;
  /** As in a revision. */
  readonly exact?: boolean;
  readonly activities: readonly (Omit<Activity, 'contract' | 'declaredAt'> & { readonly checksum: string })[];
}

/** Its contracts keep their secret values, since a host serves by them while the source is down. */
export interface Entry {
  readonly outline: Outline;
  /** Those that no earlier entry has, by checksum. They are the bulk, and are unpacked only when one is needed. */
  readonly contracts: () => Readonly<Record<string, Contract>>;
}

export function packEntry({ outline, contracts }: Entry): Promise<Payload[]> {
  const metadata = { encoding: Buffer.from(ENCODING), format: Buffer.from(String(FORMAT)) };
  const pack = async (part: object): Promise<Payload> => ({
    metadata,
    data: await promisify(brotliCompress)(await jsonInTurns(part), COMPRESSION),
  });
  return Promise.all([pack(outline), pack(contracts())]);
}

/** An entry that cannot be read refuses its plugin: it is never taken for an empty history. */
export function unpackEntry([outline, contracts]: readonly Payload[], id: string): Entry {
  const refusal = (fault: string, remedy: string): Refusal =>
    new Refusal([{ message: `The learned history in Temporal (workflow ${id}) ${fault}.`, remedy }]);
  const format = Number(Buffer.from(outline?.metadata?.format ?? []).toString());
  if (format > FORMAT) {
    throw refusal(`is in format ${format}, and this version of Riser reads format ${FORMAT}`, 'Upgrade Riser.');
  }
  const unpack = <Part>(part: Payload | undefined): Part => {
    try {
      return JSON.parse(brotliDecompressSync(part?.data ?? '').toString()) as Part;
    } catch {
      throw refusal('is damaged', 'Delete that workflow and those with a higher number.');
    }
  };
  return { outline: unpack(outline), contracts: lazy(() => unpack(contracts)) };
}
