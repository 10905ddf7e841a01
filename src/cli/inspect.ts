// The address of `riser dev --inspect`, and Node's own flag of that name.
import { InvalidArgumentError } from 'commander';
import type { DebugAddress } from '../app/debugger/server.ts';

export const DEFAULT_DEBUG_ADDRESS: DebugAddress = { host: '127.0.0.1', port: 9229 };

const NODE_FLAG = /(?:^|\s)--inspect(?:-brk|-wait)?(?:=\S*)?(?=\s|$)/g;

export function asDebugAddress(text: string): DebugAddress {
  const [, host = DEFAULT_DEBUG_ADDRESS.host, port] = /^(?:\[?(.+?)\]?:)?(\d+)$/.exec(text) ?? [];
  if (port === undefined || Number(port) > 65_535)
    throw new InvalidArgumentError('Give a port, or an address and a port, such as 9230 or 127.0.0.1:9230.');
  return { host, port: Number(port) };
}

/**
 * Under `node --inspect`, the inspector is this process's, which runs no plugin. This closes it, keeps the flag from
 * the processes that this one starts, and gives the address that it had.
 */
export async function takeNodeInspector(): Promise<DebugAddress | undefined> {
  const { NODE_OPTIONS = '' } = process.env;
  if (![...process.execArgv, NODE_OPTIONS].some((flags) => flags.match(NODE_FLAG))) return undefined;
  process.execArgv = process.execArgv.filter((flag) => !flag.match(NODE_FLAG));
  if (NODE_OPTIONS !== '') process.env.NODE_OPTIONS = NODE_OPTIONS.replace(NODE_FLAG, '');
  const inspector = await import('node:inspector');
  const url = inspector.url();
  if (url === undefined) return undefined;
  inspector.close();
  const { host, pathname } = new URL(url);
  return { ...asDebugAddress(host), id: pathname.slice(1) };
}
