// Stands for an outside service that pushes a price over a WebSocket every few seconds.
import { randomUUID } from 'node:crypto';
import { WebSocketServer } from 'ws';

const server = new WebSocketServer({ host: '127.0.0.1', port: Number(process.env.PORT ?? 7390) });
server.on('listening', () => console.log(`ws://127.0.0.1:${server.address().port}`));

const price = () => JSON.stringify({ id: randomUUID(), cents: 900 + Math.floor(Math.random() * 200) });
server.on('connection', (client) => client.on('error', console.error).send(price()));
setInterval(() => {
  const message = price();
  for (const client of server.clients) client.send(message);
}, 10_000);
