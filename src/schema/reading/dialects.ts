export type Dialect =
  'draft-04' | 'draft-06' | 'draft-07' | '2019-09' | '2020-12' | 'openapi-2.0' | 'openapi-3.0' | 'openapi-3.1';

const DRAFT = /^https?:\/\/json-schema\.org\/(?:draft\/)?(draft-0[467]|2019-09|2020-12)\/(?:hyper-)?schema#?$/;

/** The dialect that a `$schema` names, if Riser knows it. */
export function dialectNamedBy(metaSchema: unknown): Dialect | undefined {
  return typeof metaSchema === 'string' ? (DRAFT.exec(metaSchema)?.[1] as Dialect | undefined) : undefined;
}

/** Before 2019-09, `$ref` replaces the schema that it stands in. */
export function ignoresRefSiblings(dialect: Dialect): boolean {
  return dialect !== '2019-09' && dialect !== '2020-12' && dialect !== 'openapi-3.1';
}
