import type { JsonObject } from '../../schema/json.ts';
import type { Offer, Relayed } from '../relay/catalogue.ts';
import type { Document } from './document.ts';
import { inputOf } from './input-contract.ts';
import { outputOf } from './output-contract.ts';
import type { Plan, Requirement } from './plan.ts';
import type { Operation, ParameterObject, ServerObject } from './spec.ts';
import { upgradeOperation } from './swagger.ts';

const METHODS = ['get', 'put', 'post', 'delete', 'options', 'head', 'patch', 'trace'];

/** Every operation of a document. A path that cannot be read stands for all of its own. */
export function offersOf(document: Document): Offer<Plan>[] {
  const paths = Object.entries(document.follow(document.root.paths)).filter(([path]) => !path.startsWith('x-'));
  return paths.flatMap(([path, written]): Offer<Plan>[] => {
    try {
      const item = document.follow(written);
      return METHODS.filter((method) => item[method]).map((method) => offerOf(document, path, item, method));
    } catch (error) {
      const relay = (): never => {
        throw error;
      };
      return [{ id: path, titles: [path], aliases: [], relay }];
    }
  });
}

function offerOf(document: Document, path: string, item: JsonObject, method: string): Offer<Plan> {
  const written = document.follow(item[method]);
  const { operationId, tags } = written;
  const byPath = `${method} ${path.replaceAll('{', 'by ')}`;
  return {
    id: `${method.toUpperCase()} ${path}`,
    titles: typeof operationId === 'string' ? [operationId, byPath] : [byPath],
    aliases: Array.isArray(tags) ? tags.map((tag) => `tag:${String(tag)}`) : [],
    relay: () => relayed(operationOf(document, path, item, method), written, document),
  };
}

function operationOf(document: Document, path: string, item: JsonObject, method: string): Operation {
  const { root } = document;
  const written = document.follow(item[method]);
  const listed = [item.parameters ?? [], written.parameters ?? []].flat();
  const parameters = listed.map((parameter) => document.follow<ParameterObject>(parameter));
  const successes = Object.entries(document.follow(written.responses)).filter(([status]) =>
    /^(?:2..|304)$/.test(status),
  );
  const operation: Operation = {
    method: method.toUpperCase(),
    path,
    parameters: [...new Map(parameters.map((parameter) => [`${parameter.in} ${parameter.name}`, parameter])).values()],
    requestBody: document.follow(written.requestBody),
    responses: Object.fromEntries(successes.map(([status, response]) => [status, document.follow(response)])),
    servers: [written.servers ?? [], item.servers ?? [], root.servers ?? []].flat() as ServerObject[],
    security: (written.security ?? root.security ?? []) as Requirement[],
  };
  return document.dialect === 'openapi-2.0' ? upgradeOperation(operation, written, root) : operation;
}

function relayed(operation: Operation, written: JsonObject, document: Document): Relayed<Plan> {
  const { method, path, security, servers } = operation;
  if (!path.startsWith('/')) throw new Error('its path does not start with "/"');
  const { input, parameters, body } = inputOf(operation, document);
  const { output, answer } = outputOf(operation, document);
  const key = operation.parameters.find(({ name, in: place }) => place === 'header' && /^idempotency-key$/i.test(name));
  const { maxLength: maxKeyLength } = document.follow<{ maxLength?: number }>(key?.schema);
  const texts = [written.summary, written.description].filter((text) => typeof text === 'string');
  return {
    description: [...new Set(texts.map((text) => text.trim()))].join('\n\n') || undefined,
    input,
    output,
    isIdempotent: !['POST', 'PATCH'].includes(method) || written['x-idempotent'] === true,
    plan: { method, path, server: addressOf(servers[0]), parameters, body, answer, security, maxKeyLength },
  };
}

function addressOf(server: ServerObject | undefined): string | undefined {
  return server?.url.replace(/\{([^}]*)\}/g, (_, name: string) => server.variables?.[name]?.default ?? '');
}
