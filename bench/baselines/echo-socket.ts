// A bare echo server, on the library that Riser's sockets use.
import type { AddressInfo } from 'node:net';
import { WebSocketServer } from 'ws';

const server = new WebSocketServer({ host: '127.0.0.1', port: 0 }, () => {
  console.log(JSON.stringify({ msg: 'listening', url: `ws://127.0.0.1:${(server.address() as AddressInfo).port}` }));
  console.log(JSON.stringify({ msg: 'ready' }));
});
server.on('connection', (client) => client.on('message', (data) => client.send(data, { binary: false })));
