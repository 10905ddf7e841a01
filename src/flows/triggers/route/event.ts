import type { Schema } from '../../../schema/contract.ts';
import { isObject } from '../../../schema/json.ts';
import { capturesOf } from '../../public/pattern.ts';
import { eventOf, placed, TEXT, TEXT_MAP } from '../event-schema.ts';
import type { RouteSettings } from './format.ts';

const UPLOAD = {
  type: 'object',
  required: ['id', 'name', 'type', 'size'],
  properties: { id: TEXT, name: TEXT, type: TEXT, size: { type: 'integer' } },
};

/** Whether this is how OpenAPI declares a file. */
export function isFile(schema: unknown): boolean {
  return isObject(schema) && schema.format === 'binary';
}

/** A body's schema as steps see it: a file, be it the body, a property or an item of one, is a reference to an upload. */
export function withUploads(schema: Schema): Schema {
  if (isFile(schema)) return UPLOAD;
  if (!isObject(schema) || !isObject(schema.properties)) return schema;
  const properties = Object.entries(schema.properties).map(([name, field]) => {
    if (isObject(field) && isFile(field.items)) return [name, { ...field, items: UPLOAD }];
    return [name, isFile(field) ? UPLOAD : field];
  });
  return { ...schema, properties: Object.fromEntries(properties) as unknown };
}

/** What a route fires with. */
export function eventSchema({ method, path, body, query, auth }: Partial<RouteSettings>): Schema {
  const captures = path === undefined ? undefined : capturesOf(path);
  const params = {
    type: 'object',
    required: captures,
    properties: Object.fromEntries((captures ?? []).map((name) => [name, TEXT])),
  };
  const given = (name: string, schema: unknown): object => placed(withUploads(schema as Schema), `properties/${name}`);
  const hasRequiredQuery = isObject(query) && Array.isArray(query.required) && query.required.length > 0;
  const required = [captures?.length && 'params', body !== undefined && 'body', hasRequiredQuery && 'query'];
  const properties = {
    method: { ...TEXT, default: method?.[0] ?? 'GET' },
    path: TEXT,
    params: { ...(captures ? params : TEXT_MAP), default: {} },
    query: { ...(query === undefined ? TEXT_MAP : given('query', query)), default: {} },
    headers: TEXT_MAP,
    body: body === undefined ? { default: {} } : given('body', body),
    ...(auth?.jwt && { claims: { type: 'object' } }),
  };
  return eventOf(
    properties,
    required.filter((name) => typeof name === 'string'),
  );
}
