import * as z from 'zod';
import { schema, text } from '../../../plugins/descriptor/format.ts';
import { keyed } from '../../compiler/problems.ts';
import { pathFormat, routeFormat, sizeFormat } from '../route/format.ts';

const { query, recorded, auth, rateLimit, outlivesCaller, timeout } = routeFormat.shape;

export const socketFormat = keyed({
  path: pathFormat,
  message: schema
    .optional()
    .describe('A JSON Schema for what the client sends. With type: string, both sides send plain text.'),
  query,
  recorded,
  outlivesCaller: outlivesCaller.describe('The run goes on when the connection breaks.'),
  idleTimeout: timeout.unwrap().prefault('1h').describe('The messages end after this long without one.'),
  maxMessage: sizeFormat.refine((bytes) => bytes > 0, 'must be more than nothing').prefault('256KB'),
  origins: z
    .union([z.literal('*'), z.array(text)], 'must be "*", or a list of origins')
    .default([])
    .describe('The web pages of other sites that may connect.'),
  auth,
  rateLimit,
}).describe('One WebSocket connection is one run. A forEach over its messages hears it, and reply steps answer.');

export type SocketSettings = z.output<typeof socketFormat>;
