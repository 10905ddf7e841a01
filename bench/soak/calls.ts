import { callUrl, post, type Answer, type Server } from '../support/server.ts';

/** The output of a direct call. Any other answer throws. */
export async function callDirect<Output>(host: Server, activity: string, input: object = {}): Promise<Output> {
  return outputOf(await post(callUrl(host, activity), JSON.stringify(input)));
}

export async function reload(host: Server): Promise<void> {
  outputOf(await post(`${host.url}/v1/reload`, '{}'));
}

export function outputOf<Output>({ status, text }: Answer): Output {
  if (status !== 200) throw new Error(`${status} ${text}`);
  return JSON.parse(text);
}
