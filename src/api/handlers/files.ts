import * as z from 'zod';
import { refuse } from '../../common/failure.ts';
import { limited } from '../../host/http/body.ts';
import { sendFile, storedFile } from '../../host/http/files.ts';
import { storeUpload } from '../../store/uploads.ts';
import type { Handlers } from '../handler.ts';

const labels = z.strictObject({ name: z.string().max(1024).optional(), type: z.string().max(256).optional() });

export const handlers: Handlers<'files'> = {
  async upload({ parts, request, reply, queryAs }) {
    const sentAs = request.headers['content-type'];
    const { name, type } = queryAs(labels);
    if (type === undefined && /^multipart\/form-data/i.test(sentAs ?? ''))
      refuse('bad-request', 'send the bytes of one file as the body, as "curl --data-binary" does, and not a form');
    const body = limited(request.raw, Infinity);
    const upload = await storeUpload(parts.files, body, { name, type: type ?? sentAs }).finally(() => body.destroy());
    reply.code(201);
    return upload;
  },

  /** This origin holds the console's token, so a browser shows no file in it, and no other site may embed one. */
  async download({ parts, params, reply, queryAs }) {
    const file = storedFile(parts.files, { id: params.id, ...queryAs(labels) });
    const headers = { 'cache-control': 'private, no-cache', 'cross-origin-resource-policy': 'same-origin' };
    await sendFile(reply.raw, { headers }, file, true);
    reply.hijack();
  },
};
