import { UNKNOWN_TYPE, type Upload } from '../schema/upload.ts';
import type { FileStore } from './files.ts';

/** Stores a file as it comes, and gives its reference. */
export async function storeUpload(
  files: Pick<FileStore, 'write'>,
  content: AsyncIterable<Uint8Array>,
  { name = '', type }: { name?: string; type?: string },
): Promise<Upload> {
  let size = 0;
  async function* counted(): AsyncGenerator<Uint8Array> {
    for await (const chunk of content) {
      size += chunk.length;
      yield chunk;
    }
  }
  return { id: await files.write(counted()), name, type: type || UNKNOWN_TYPE, size };
}
