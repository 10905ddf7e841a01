// Temporal does not publish its limit on ids, so it is found with requests that change nothing.
import type { Client } from '@temporalio/client';
import { GRPC_STATUS } from '../common/grpc.ts';
import type { GrpcError } from './connection.ts';
import { DEFAULT_ID_LIMIT, type IdLimit } from './id-limit.ts';

/** On these databases Temporal accepts a longer id, fails to store it, and answers as it does in an outage. */
const SQL_STORE = /postgres|mysql/i;
const SQL_ID_LIMIT: IdLimit = { most: 255, unit: 'characters' };

const TOO_LONG = {
  forServer: /length exceeds limit|exceeds length limit/i,
  forDatabase: /value too long for type character varying|Data too long for column/,
};

const TEMPORARY: readonly unknown[] = [
  GRPC_STATUS.CANCELLED,
  GRPC_STATUS.DEADLINE_EXCEEDED,
  GRPC_STATUS.RESOURCE_EXHAUSTED,
  GRPC_STATUS.UNAVAILABLE,
];

type Api = Pick<Client['workflowService'], 'describeNamespace' | 'getClusterInfo'>;

/** A server that will not say, as when the host may not ask, is left to refuse what it cannot take. */
export async function findIdLimit(api: Api): Promise<IdLimit> {
  const unlessTemporary = (error: GrpcError): undefined => {
    if (TEMPORARY.includes(error.code)) throw error;
  };
  // A namespace's name is held to the same limit, before it is looked up.
  const takes = (length: number): Promise<boolean> =>
    api.describeNamespace({ namespace: '-'.repeat(length) }).then(
      () => true,
      (error: GrpcError) => unlessTemporary(error) ?? !TOO_LONG.forServer.test(error.details),
    );
  const usual = DEFAULT_ID_LIMIT.most;
  const [cluster, takesUsual, takesMore] = await Promise.all([
    api.getClusterInfo({}).catch(unlessTemporary),
    takes(usual),
    takes(usual + 1),
  ]);
  let most = takesMore ? Infinity : takesUsual ? usual : 0;
  for (let refused = usual; most + 1 < refused;) {
    const length = Math.floor((most + refused) / 2);
    if (await takes(length)) most = length;
    else refused = length;
  }
  const isSql = SQL_STORE.test(`${cluster?.persistenceStore} ${cluster?.visibilityStore}`);
  return isSql && most > SQL_ID_LIMIT.most ? SQL_ID_LIMIT : { most, unit: 'bytes' };
}

/** The limit that a request has failed for, if it has. */
export function exceededLimitIn({ code, details }: GrpcError, known: IdLimit): IdLimit | undefined {
  if (TOO_LONG.forDatabase.test(details)) return SQL_ID_LIMIT;
  return code === GRPC_STATUS.INVALID_ARGUMENT && TOO_LONG.forServer.test(details) ? known : undefined;
}
