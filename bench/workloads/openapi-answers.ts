import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Examples } from '../../scripts/conformance/openapi-examples.ts';
import { follow, operationsIn } from '../../scripts/conformance/openapi-requests.ts';
import { RawSchemas } from '../../scripts/conformance/openapi-schemas.ts';
import { readSchema } from '../../src/schema/read.ts';
import { DRAFT_2020 } from './constructs.ts';

const ADYEN = 'openapi-adyen/CheckoutService-v71.json';
const OPENAI = 'openapi-openai/openapi.json';

interface OpenApiAnswer {
  name: string;
  file: string;
  operationId: string;
}

export const OPENAPI_ANSWERS: Record<string, OpenApiAnswer> = {
  methods: { name: "Adyen's list of payment methods", file: ADYEN, operationId: 'post-paymentMethods' },
  payment: { name: "Adyen's answer to a payment", file: ADYEN, operationId: 'post-payments' },
  chat: { name: "OpenAI's chat completion", file: OPENAI, operationId: 'createChatCompletion' },
  items: { name: "OpenAI's list of input items", file: OPENAI, operationId: 'listInputItems' },
};

/** The schema of an operation's answer, in a dialect that ajv reads, and the document's examples of it, longest first. */
export function openApiAnswers(dataDir: string, answer: OpenApiAnswer): { schema: object; payloads: string[] } {
  const document = JSON.parse(readFileSync(join(dataDir, answer.file), 'utf8'));
  const operation = operationsIn(document).find(({ id }) => id === answer.operationId);
  if (!operation) throw new Error(`${answer.file} has no operation ${answer.operationId}`);
  const { $ref } = follow(document, operation.written.responses[200]).content['application/json'].schema;
  const schema = readSchema(document, { origin: 'imported', pointer: $ref.slice(1), dropDefaults: true });
  const payloads = new Examples(document, new RawSchemas(document))
    .of(operation)
    .filter(({ kind, status, shape, isPartial }) => kind === 'example' && status === 200 && shape && !isPartial)
    .map(({ text }) => text);
  return { schema: { ...(schema as object), ...DRAFT_2020 }, payloads: payloads.sort((a, b) => b.length - a.length) };
}
