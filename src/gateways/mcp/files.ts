// Under `files: upload`, the bytes of a result's images, audio and resources go to the store.
import { isObject } from '../../common/json.ts';
import { saveUpload } from '../../plugins/author/index.ts';

const NOT_BASE64 = /[^\w+/\s=-]/;

/** Each such block gets `file` in place of its base64. */
export async function saveBlobs(result: unknown): Promise<void> {
  for (const block of isObject(result) && !result.isError && Array.isArray(result.content) ? result.content : []) {
    if (!isObject(block)) continue;
    const [holder, key] = isObject(block.resource) ? [block.resource, 'blob'] : [block, 'data'];
    const { [key]: base64, mimeType, uri } = holder;
    if (typeof base64 !== 'string' || NOT_BASE64.test(base64)) continue;
    block.file = await saveUpload(Buffer.from(base64, 'base64'), {
      name: typeof uri === 'string' ? uri.split(/[?#]/, 1)[0]!.split('/').at(-1) : undefined,
      type: typeof mimeType === 'string' ? mimeType : undefined,
    });
    delete holder[key];
  }
}
