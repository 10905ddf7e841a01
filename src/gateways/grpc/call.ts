import {
  type DescMethod,
  fromBinary,
  fromJson,
  type JsonValue,
  type Registry,
  toBinary,
  toJsonString,
} from '@bufbuild/protobuf';
import type { Client } from '@grpc/grpc-js';
import type { Context } from '../../plugins/author/index.ts';
import { quoteLongNumbers } from '../../schema/decoding/json-text.ts';
import { finalError } from '../relay/failures.ts';
import { keyHeader } from '../relay/wire-text.ts';
import { asIs, metadataOf } from './channel.ts';
import type { GrpcConfig } from './config.ts';
import { errorOf } from './status.ts';

/** From the input's JSON text to the output's. `registry` has the types that an `Any` may hold. */
export async function callMethod(
  client: Client,
  method: DescMethod,
  registry: Registry,
  input: string,
  ctx: Context<GrpcConfig>,
): Promise<string> {
  const request = convert('the input', () => {
    // protojson reads a number from text too, and that way every digit arrives.
    const json = JSON.parse(quoteLongNumbers(input, '')) as JsonValue;
    return toBinary(method.input, fromJson(method.input, json, { registry }));
  });
  const answer = await unary(client, `${method.parent.typeName}/${method.name}`, Buffer.from(request), ctx);
  return convert('the answer', () => toJsonString(method.output, fromBinary(method.output, answer), { registry }));
}

function convert<Result>(subject: string, work: () => Result): Result {
  try {
    return work();
  } catch (error) {
    throw finalError(`${subject} does not fit its message: ${(error as Error).message}`);
  }
}

function unary(
  client: Client,
  name: string,
  request: Buffer,
  { config, info, onAbort }: Context<GrpcConfig>,
): Promise<Buffer> {
  const metadata = metadataOf(config, { ...info.trace, 'idempotency-key': keyHeader(info.key) });
  return new Promise((resolve, reject) => {
    const call = client.makeUnaryRequest(
      `/${name}`,
      asIs,
      asIs,
      request,
      metadata,
      { deadline: info.deadline },
      (error, answer) => {
        if (error) reject(errorOf(name, error, config));
        else resolve(answer as Buffer);
      },
    );
    onAbort(() => call.cancel());
  });
}
