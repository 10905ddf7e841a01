import { once } from 'node:events';
import { connect } from 'node:net';
import { setImmediate as nextTurn } from 'node:timers/promises';
import fc from 'fast-check';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { readBody, sendBody } from '../../src/host/http/body.ts';
import { type HttpServer, openPort } from '../../src/host/http/port.ts';
import { Exceeded } from '../../src/telemetry/metrics.ts';

const LIMIT = 20;
const heard: string[] = [];
let server: HttpServer;

beforeAll(async () => {
  server = await openPort(
    '127.0.0.1',
    0,
    '--port',
    (request, response) => {
      const answer = (text: string) => {
        heard.push(text);
        sendBody(response, 200, Buffer.from(`<${text}>`));
      };
      readBody(
        request,
        LIMIT,
        (body) => answer(body.toString()),
        ({ code }) => answer(code),
      );
    },
    { connections: 100, bytes: 1e6, exceeded: new Exceeded() },
  );
});
afterAll(() => server.close());

function requestOf({ body, isChunked }: { body: string; isChunked: boolean }) {
  const length = Buffer.byteLength(body);
  const chunk = length === 0 ? '' : `${length.toString(16)}\r\n${body}\r\n`;
  const rest = isChunked
    ? `transfer-encoding: chunked\r\n\r\n${chunk}0\r\n\r\n`
    : `content-length: ${length}\r\n\r\n${body}`;
  return `POST / HTTP/1.1\r\nhost: localhost\r\n${rest}`;
}

async function open() {
  const socket = connect(Number(new URL(server.url).port), '127.0.0.1').setNoDelay();
  await once(socket, 'connect');
  return socket;
}

test('each request gets its own body, once and in order, however they are cut into packets', async () => {
  const request = fc.record({
    body: fc.string({ unit: fc.constantFrom('a', 'é', '語'), maxLength: 12 }),
    isChunked: fc.boolean(),
  });
  const requests = fc.array(request, { minLength: 1, maxLength: 70, size: 'max' });
  const property = fc.asyncProperty(requests, fc.constantFrom(37, 301, 100_000), async (sent, packetBytes) => {
    heard.length = 0;
    const socket = await open();
    let received = '';
    socket.setEncoding('utf8').on('data', (text: string) => (received += text));
    const bytes = Buffer.from(sent.map(requestOf).join(''));
    for (let from = 0; from < bytes.length; from += packetBytes) {
      socket.write(bytes.subarray(from, from + packetBytes));
      await nextTurn();
    }
    while (received.split('>').length <= sent.length) await once(socket, 'data');
    socket.destroy();

    const expected = sent.map(({ body }) => (Buffer.byteLength(body) > LIMIT ? 'too-large' : body));
    expect([...received.matchAll(/<(.*?)>/g)].map(([, text]) => text)).toEqual(expected);
    expect(heard).toHaveLength(sent.length);
  });
  await fc.assert(property, { seed: 1, numRuns: 30 });
});

test('a body that its caller breaks off is never taken for a whole one', async () => {
  heard.length = 0;
  const socket = await open();
  socket.resume().end(requestOf({ body: 'only half', isChunked: false }).slice(0, -4));
  await expect.poll(() => heard, { timeout: 30_000 }).toEqual(['cancelled']);
});
