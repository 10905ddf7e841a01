// The parts of OpenAPI 3 that the gateway reads. A document may be wrong anywhere: what throws costs one operation.
import type { JsonObject } from '../../common/json.ts';
import type { Requirement } from './plan.ts';

export interface Styled {
  readonly style?: string;
  readonly explode?: boolean;
  readonly allowReserved?: boolean;
}

export interface MediaObject {
  readonly schema?: unknown;
  readonly encoding?: Readonly<Record<string, Styled & { readonly contentType?: string }>>;
}

export type Content = Readonly<Record<string, MediaObject | null>>;

export interface ParameterObject extends Styled {
  readonly name: string;
  readonly in: string;
  readonly description?: string;
  readonly required?: boolean;
  readonly schema?: unknown;
  readonly content?: Content;
}

export interface BodyObject {
  readonly description?: string;
  readonly required?: boolean;
  readonly content?: Content;
}

export interface ResponseObject {
  readonly content?: Content;
  readonly headers?: JsonObject;
}

export interface ServerObject {
  readonly url: string;
  readonly variables?: Readonly<Record<string, { readonly default?: string }>>;
}

export interface SchemeObject {
  readonly type?: string;
  readonly scheme?: string;
  readonly in?: string;
  readonly name?: string;
  readonly flows?: { readonly clientCredentials?: { readonly tokenUrl?: string } };
}

/** An operation with its references followed, and with what it inherits from its path and the document. */
export interface Operation {
  readonly method: string;
  readonly path: string;
  readonly parameters: readonly ParameterObject[];
  readonly requestBody: BodyObject | undefined;
  readonly responses: Readonly<Record<string, ResponseObject>>;
  readonly servers: readonly ServerObject[];
  readonly security: readonly Requirement[];
}
