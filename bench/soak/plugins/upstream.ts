export interface UpstreamInput {
  id: number;
  key: string;
  ms: number;
}

/** What the mock API is told of a call. */
export interface UpstreamRequest extends UpstreamInput {
  attempt: number;
  pid: number;
}

interface Context {
  info: { attempt: number };
  config: { url: string };
  signal: AbortSignal;
}

// The soak rewrites this number for a reload.
const VERSION = 0;

export async function Upstream(input: UpstreamInput, { info, config, signal }: Context): Promise<object> {
  const request: UpstreamRequest = { ...input, attempt: info.attempt, pid: process.pid };
  const response = await fetch(config.url, { headers: { call: JSON.stringify(request) }, signal });
  await response.text();
  if (!response.ok) throw new Error(`The API answered ${response.status}.`);
  return { id: input.id, version: VERSION };
}
