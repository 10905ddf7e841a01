// The service behind the relay rows. It does as little as it can, so that most of the machine is left to the relay.
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';

const server = createServer((request, response) => {
  const chunks: Buffer[] = [];
  request.on('data', (chunk: Buffer) => chunks.push(chunk));
  request.on('end', () => {
    // Every answer must be the same, byte for byte.
    response.sendDate = false;
    response.setHeader('content-type', 'application/json').end(Buffer.concat(chunks));
  });
});
server.listen(0, '127.0.0.1', () => {
  console.log(JSON.stringify({ msg: 'listening', url: `http://127.0.0.1:${(server.address() as AddressInfo).port}` }));
  console.log(JSON.stringify({ msg: 'ready' }));
});
