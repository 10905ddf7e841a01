// The service behind the relay rows. It does as little as it can, so that most of the machine is left to the relay.
// It echoes each body, unless it is given the file of an answer.
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';

const answer = process.argv[2] === undefined ? undefined : readFileSync(process.argv[2]);

const server = createServer((request, response) => {
  const chunks: Buffer[] = [];
  request.on('data', (chunk: Buffer) => chunks.push(chunk));
  request.on('end', () => {
    // Every answer must be the same, byte for byte.
    response.sendDate = false;
    response.setHeader('content-type', 'application/json').end(answer ?? Buffer.concat(chunks));
  });
});
server.listen(0, '127.0.0.1', () => {
  console.log(JSON.stringify({ msg: 'listening', url: `http://127.0.0.1:${(server.address() as AddressInfo).port}` }));
  console.log(JSON.stringify({ msg: 'ready' }));
});
