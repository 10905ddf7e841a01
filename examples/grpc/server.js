// A small bank that knows nothing of Riser. It tells of its methods by reflection.
import { Server, ServerCredentials, status } from '@grpc/grpc-js';
import { loadSync } from '@grpc/proto-loader';
import { ReflectionService } from '@grpc/reflection';

const definitions = loadSync(`${import.meta.dirname}/bank.proto`, { longs: String, defaults: true });
const balances = new Map([['alice', 0n]]);

const server = new Server();
server.addService(definitions['bank.v1.Accounts'], {
  Deposit({ request: { accountId, cents } }, answer) {
    if (!balances.has(accountId))
      return answer({ code: status.NOT_FOUND, details: `There is no account ${accountId}` });
    balances.set(accountId, balances.get(accountId) + BigInt(cents));
    answer(null, {
      accountId,
      cents: String(balances.get(accountId)),
      changedAt: { seconds: Math.floor(Date.now() / 1000) },
    });
  },
});
new ReflectionService(definitions).addToServer(server);

server.bindAsync(`127.0.0.1:${process.env.PORT ?? 7502}`, ServerCredentials.createInsecure(), (error, port) => {
  if (error) throw error;
  console.log(`127.0.0.1:${port}`);
});
