import type { DescribeContext, Description } from '../../plugins/author/index.ts';
import { catalogue } from '../relay/catalogue.ts';
import { baseUrlOf, type OpenApiConfig } from './config.ts';
import { Document } from './document.ts';
import { offersOf } from './operations.ts';
import type { Memo } from './plan.ts';
import { schemesOf } from './schemes.ts';
import type { Source } from './source.ts';

export async function learn(source: Source, ctx: DescribeContext<OpenApiConfig, Memo>): Promise<Description<Memo>> {
  const document = await Document.load(source);
  const schemes = schemesOf(document, ctx.config);
  const { activities, skipped, plans } = catalogue(offersOf(document), ctx);
  // A missing address is better found now than by the first call.
  for (const { server } of Object.values(plans)) baseUrlOf(server, ctx.config);
  const { files } = document;
  return { activities, skipped, memo: { plans, schemes, files }, etag: await source.etag(files) };
}
