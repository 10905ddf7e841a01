import { AUDIT } from './audit-format.ts';
import { CLAIMS } from './claims.ts';
import { FILES } from './paths.ts';
import { asOpened, type SealedStore } from './sealed.ts';
import type { Store, StoredObject } from './store.ts';

/** Claims go first, so that a sweep of the target finds no file without them. What else a folder has is one host's own. */
const PARTS = [
  { name: 'claims', folder: CLAIMS, isSealed: false },
  { name: 'files', folder: FILES, isSealed: true },
  { name: 'audit', folder: AUDIT, isSealed: true },
] as const;

const COPIES_AT_ONCE = 4;

/** Release 0.1.0 writes its files in place, so one may grow while it is copied. */
const TRIES_WHILE_GROWING = 5;

export interface Tally {
  copied: number;
  bytes: number;
  /** The target had them already. */
  present: number;
}

export type CopyReport = Record<(typeof PARTS)[number]['name'], Tally>;

/**
 * Gives the target what it lacks of the source, each object whole or not at all, and changes nothing in the source. What is
 * sealed is copied as it is, with no key, and the rest is sealed if the target has one.
 */
export async function copyStore(source: Store, target: SealedStore): Promise<CopyReport> {
  const report: Partial<CopyReport> = {};
  for (const { name, folder, isSealed } of PARTS) {
    const tally = (report[name] = { copied: 0, bytes: 0, present: 0 });
    const objects = source.list(folder)[Symbol.asyncIterator]();
    const work = async (): Promise<void> => {
      for await (const object of { [Symbol.asyncIterator]: () => objects }) {
        const opened = asOpened(object);
        const into = isSealed && opened.key === object.key ? target : target.plain;
        // Files never change, and those of the audit only grow.
        const there = await (isSealed ? target : target.plain).stat(opened.key);
        if (there && there.size >= opened.size) tally.present += 1;
        else if (await copyObject(source, into, object)) {
          tally.copied += 1;
          tally.bytes += opened.size;
        }
      }
    };
    const outcomes = await Promise.allSettled(Array.from({ length: COPIES_AT_ONCE }, work));
    for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason;
  }
  return report as CopyReport;
}

/** False if the object has been removed since it was listed. */
async function copyObject(source: Store, target: Store, { key }: StoredObject): Promise<boolean> {
  for (let tries = 1; ; tries++) {
    const object = await source.open(key);
    if (!object) return tries > 1;
    await target.write(key, object.content).finally(() => object.content.destroy());
    const size = (await source.stat(key))?.size ?? 0;
    if (size <= object.size || tries === TRIES_WHILE_GROWING) return true;
  }
}
