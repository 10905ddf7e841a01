/** What a schema writes as its `$ref` to declare a file. */
export const UPLOAD_URI = 'riser:upload';

/** The schema of a reference to a stored file. */
export const UPLOAD_SCHEMA = {
  type: 'object',
  required: ['id', 'name', 'type', 'size'],
  properties: { id: { type: 'string' }, name: { type: 'string' }, type: { type: 'string' }, size: { type: 'integer' } },
};
