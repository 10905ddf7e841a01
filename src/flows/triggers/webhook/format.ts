import * as z from 'zod';
import { schema } from '../../../plugins/descriptor/format.ts';
import { keyed } from '../../compiler/keyed.ts';
import { header, signatureKeys } from '../../public/auth.ts';
import { secrets } from '../../public/secrets.ts';
import { fieldPath } from '../field-path.ts';
import { pathFormat, sizeFormat } from '../route/format.ts';

const NAMES = ['github', 'stripe', 'slack', 'standard'] as const;

const scheme = keyed({
  ...signatureKeys,
  idHeader: header.optional().describe('The header that holds the delivery id.'),
  idField: fieldPath.optional().describe('The field of the body that holds the delivery id.'),
});

export const webhookFormat = keyed({
  path: pathFormat,
  provider: z
    .union([z.enum(NAMES), scheme], `must be one of ${NAMES.join(', ')}, or a scheme such as { header: x-signature }`)
    .describe('Whose rules the signature follows.'),
  secret: secrets.describe('The signing secret, or several during a rotation.'),
  body: schema.optional().describe('A JSON Schema, or the path of one.'),
  maxBody: sizeFormat.prefault('25MB'),
}).describe("Fires on a provider's signed push, once for each delivery id.");

export type WebhookSettings = z.output<typeof webhookFormat>;
export type Scheme = z.output<typeof scheme>;
