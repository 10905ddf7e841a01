import { FAILURES } from '../../common/failure.ts';
import { mapInTurns } from '../../common/turns.ts';
import { VERSION } from '../../common/version.ts';
import type { ActivityListing } from '../../resources/listings.ts';
import { pathOf, ROUTES } from '../../resources/routes.ts';
import type { Schema } from '../../schema/contract.ts';
import { rebased } from '../../schema/keywords.ts';
import { SEPARATORS, stemsOf } from '../../schema/types/stems.ts';
import { UNKNOWN_TYPE, UPLOAD_SCHEMA } from '../../schema/upload.ts';

const PARAMETERS = {
  timeout: parameter('query', 'timeout', 'How long one attempt may take, such as 5s.'),
  priority: {
    ...parameter('query', 'priority', "Among calls that wait, 1 goes first and 5 last. Default: the activity's."),
    schema: { type: 'integer', minimum: 1, maximum: 5 },
  },
  idempotencyKey: parameter('header', 'Idempotency-Key', 'Names the call.'),
  mustUnderstand: parameter('header', 'Must-Understand', 'Comma-separated JSON Pointers of fields not to be dropped.'),
};

const FAILED = { $ref: '#/components/responses/Problem' };

const text = { type: 'string' };

const PROBLEM = {
  type: 'object',
  required: ['type', 'title', 'status', 'detail', 'code', 'retryable'],
  properties: {
    type: text,
    title: text,
    status: { type: 'integer' },
    detail: text,
    code: { type: 'string', examples: Object.keys(FAILURES) },
    retryable: { type: 'boolean' },
    retryAfterMs: { type: 'number' },
    violations: { type: 'array', items: { type: 'object', properties: { path: text, message: text } } },
    upstream: {
      type: 'object',
      required: ['status', 'headers', 'body'],
      properties: {
        status: { type: 'integer' },
        code: text,
        headers: { type: 'object', additionalProperties: text },
        body: {},
        truncated: { type: 'boolean' },
      },
    },
  },
};

const EVENT = {
  type: 'object',
  required: ['key'],
  properties: { key: { type: ['string', 'number'] }, body: { description: "Decoded by the wait's schema." } },
  additionalProperties: false,
};

const EVENT_OUTCOME = {
  type: 'object',
  required: ['status', 'isRepeat'],
  properties: {
    status: { type: 'string', enum: ['delivered', 'kept'] },
    runId: text,
    keptUntil: { type: 'string', format: 'date-time' },
    isRepeat: { type: 'boolean' },
  },
};

/** An OpenAPI 3.1 document with the two ways to call each activity, and a way to send each event. */
export async function openApiDocument(
  service: string,
  activities: readonly ActivityListing[],
  events: readonly string[] = [],
): Promise<object> {
  const stems = stemsOf(
    activities.map(({ name }) => name),
    SEPARATORS.openApi,
  );
  const schemas = await mapInTurns(activities, ({ name, input, output }) => [
    component(`${stems.get(name)}Input`, input),
    component(`${stems.get(name)}Output`, output),
  ]);
  const problem = { 'application/problem+json': { schema: { $ref: '#/components/schemas/Problem' } } };
  return {
    openapi: '3.1.0',
    info: { title: service, version: VERSION, description: `The activities on the task queue ${service}.` },
    security: [{}, { token: [] }],
    paths: Object.fromEntries([
      ...activities.flatMap((activity) => callPaths(activity, stems.get(activity.name)!)),
      ...eventPaths(events),
      ...filePaths(),
    ]),
    components: {
      schemas: Object.fromEntries([...schemas.flat(), ['Problem', PROBLEM]]) as object,
      parameters: PARAMETERS,
      responses: { Problem: { description: 'The call failed.', content: problem } },
      securitySchemes: { token: { type: 'http', scheme: 'bearer' } },
    },
  };
}

function callPaths({ name, kind, plugin, description }: ActivityListing, stem: string): [string, object][] {
  const json = (role: string): object => ({
    'application/json': { schema: { $ref: `#/components/schemas/${stem}${role}` } },
  });
  const modes = kind === 'activity' ? (['call', 'run'] as const) : (['run'] as const);
  return modes.map((mode) => [
    pathOf(ROUTES.direct[mode], { name }),
    {
      post: {
        operationId: `${mode}${stem}`,
        tags: [plugin],
        summary: description,
        description: ROUTES.direct[mode].summary,
        parameters: Object.keys(PARAMETERS).map((key) => ({ $ref: `#/components/parameters/${key}` })),
        requestBody: { content: json('Input') },
        responses: {
          200: { description: 'The output.', content: json('Output') },
          default: FAILED,
        },
      },
    },
  ]);
}

function eventPaths(events: readonly string[]): [string, object][] {
  const stems = stemsOf(events, SEPARATORS.openApi);
  return events.map((name) => [
    pathOf(ROUTES.flows.send, { name }),
    {
      post: {
        operationId: `send${stems.get(name)}`,
        tags: ['events'],
        description: `${ROUTES.flows.send.summary} It needs the operator's token.`,
        parameters: [{ $ref: '#/components/parameters/idempotencyKey' }],
        requestBody: { required: true, content: { 'application/json': { schema: EVENT } } },
        responses: {
          200: { description: 'What became of it.', content: { 'application/json': { schema: EVENT_OUTCOME } } },
          default: FAILED,
        },
      },
    },
  ]);
}

function filePaths(): [string, object][] {
  const { upload, download } = ROUTES.files;
  const bytes = { [UNKNOWN_TYPE]: { schema: { type: 'string', format: 'binary' } } };
  const labels = [parameter('query', 'name', "The file's name."), parameter('query', 'type', 'Its media type.')];
  const reference = { description: 'What an input takes.', content: { 'application/json': { schema: UPLOAD_SCHEMA } } };
  const post = {
    operationId: 'uploadFile',
    tags: ['files'],
    description: upload.summary,
    parameters: labels,
    requestBody: { required: true, content: bytes },
    responses: { 201: reference, default: FAILED },
  };
  const get = {
    operationId: 'downloadFile',
    tags: ['files'],
    description: download.summary,
    parameters: [{ ...parameter('path', 'id', 'From its reference.'), required: true }, ...labels],
    responses: { 200: { description: 'The bytes.', content: bytes }, default: FAILED },
  };
  return [
    [upload.path, { post }],
    [download.path, { get }],
  ];
}

function component(name: string, schema: Schema = {}): [string, unknown] {
  return [name, rebased(schema, `#/components/schemas/${name}`)];
}

function parameter(where: string, name: string, description: string): object {
  return { in: where, name, description, schema: { type: 'string' } };
}
