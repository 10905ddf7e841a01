import { get } from 'node:http';
import { describe, expect, test, vi } from 'vitest';
import { activateForAll, MODES } from '../support/site.ts';
import { dial, fromGitHub, hmac, noting, PATIENCE, TriggerSite } from './support/site.ts';

const KEY = Buffer.from('a key for standard webhooks');
const env = { OLD: 'old', NEW: 'new', STANDARD: `whsec_${KEY.toString('base64')}` };
const secret = ['${env:OLD}', '${env:NEW}'];
const webhook = (path: string, provider: unknown, more = {}) =>
  noting(path, { webhook: { path, provider, secret, ...more } });
const message = { type: 'object', required: ['n'], properties: { n: { type: 'integer' }, pad: { type: 'string' } } };

const sockets = MODES.flatMap(({ mode, recorded }) => [
  [
    `talk-${mode}`,
    {
      triggers: { t: { socket: { path: `talk-${mode}/{tag}`, recorded, message, maxMessage: '1KB' } } },
      steps: {
        talk: {
          forEach: 't.messages',
          steps: {
            failed: { when: 'item.n < 0', activity: 'Fail' },
            echo: { after: ['failed'], evenIfSkipped: true, activity: 'Echo', input: { n: 'item.n', at: 'itemIndex' } },
            said: { reply: { body: 'echo' } },
          },
        },
        bye: { after: ['talk'], activity: 'Note', input: { tag: 't.params.tag', is: '"over"' } },
      },
    },
  ],
]);
const echo = (path: string, more = {}) => ({
  triggers: { t: { socket: { path, recorded: false, message: { type: 'string' }, ...more } } },
  steps: { talk: { forEach: 't.messages', reply: { body: 'item' } } },
});

const site = new TriggerSite({
  github: webhook('github', 'github', { maxBody: '1KB' }),
  stripe: webhook('stripe', 'stripe', {
    body: { type: 'object', required: ['type'], properties: { type: { type: 'string' } } },
  }),
  twice: webhook('twice', 'github'),
  slack: webhook('slack', 'slack'),
  standard: webhook('standard', 'standard', { secret: '${env:STANDARD}' }),
  own: webhook('own', { header: 'X-Shop-Hmac', encoding: 'base64', idField: 'order.id' }),
  ...Object.fromEntries(sockets),
  echo: echo('echo'),
  free: echo('free', { message: undefined }),
  idle: echo('idle', { idleTimeout: '100ms' }),
  locked: { ...echo('locked', { auth: { apiKey: { secret } } }), steps: { seen: { reply: { body: 't.headers' } } } },
  plain: {
    triggers: { t: { route: { path: 'plain', recorded: false } } },
    steps: { out: { after: ['t'], reply: { body: 1 } } },
  },
});
activateForAll(site, { env });

const now = (offset = 0) => Math.floor(Date.now() / 1000) + offset;

describe.concurrent('a webhook', () => {
  const body = '{ "id": "evt_1", "type": "paid", "event_id": "Ev1", "order": { "id": 7 }, "name": "Zoë" }';
  const signers: Record<string, (text: string, time: number) => object> = {
    github: (text) => fromGitHub('new', 'evt_1', text),
    stripe: (text, time) => ({ 'stripe-signature': `t=${time},v1=00,v1=${hmac('old', `${time}.${text}`)},v0=11` }),
    slack: (text, time) => ({
      'x-slack-request-timestamp': time,
      'x-slack-signature': `v0=${hmac('new', `v0:${time}:${text}`)}`,
    }),
    standard: (text, time) => ({
      'webhook-id': 'msg_1',
      'webhook-timestamp': time,
      'webhook-signature': `v1,AAAA v1,${hmac(KEY, `msg_1.${time}.${text}`, 'base64')}`,
    }),
    own: (text) => ({ 'x-shop-hmac': hmac('old', text, 'base64') }),
  };
  const deliver = (path: string, text: string, signed = text, time = now()) =>
    site.post(path, text, { headers: signers[path]!(signed, time) as never });

  test.for([
    ['github', 'evt_1'],
    ['stripe', 'evt_1'],
    ['slack', 'Ev1'],
    ['standard', 'msg_1'],
    ['own', '7'],
  ])('of %s starts one run for a signed delivery, and none for any other', async ([path, id]) => {
    expect((await site.post(path, body)).status).toBe(401);
    expect((await deliver(path, `${body} `, body)).status).toBe(401);
    const first = await deliver(path, body);
    expect([first.status, first.headers.get('riser-repeat')]).toEqual([200, 'false']);
    await site.temporal.workflow.getHandle(first.headers.get('riser-run')!).result();
    const again = await deliver(path, body);
    expect([again.status, again.headers.get('riser-repeat')]).toEqual([200, 'true']);
    expect(site.notes(path)).toMatchObject([{ event: { deliveryId: id, body: { type: 'paid' } } }]);
    expect(Object.keys(site.notes(path)[0].event.headers).join()).not.toMatch(/signature|hmac/);
  });

  test.for(['stripe', 'slack', 'standard'])('of %s refuses a time outside its window', async (path) => {
    for (const offset of [-310, 900]) expect((await deliver(path, body, body, now(offset))).status).toBe(401);
  });

  test('takes the same body again under another delivery id', async () => {
    for (const id of ['one', 'two']) await site.post('twice', body, { headers: fromGitHub('new', id, body) });
    expect((await site.gathered('twice', 2)).map(({ event }) => event.deliveryId)).toEqual(
      expect.arrayContaining(['one', 'two']),
    );
  });

  test('answers handshakes without a run', async () => {
    expect((await deliver('slack', '{"type":"url_verification","challenge":"abc"}')).text).toBe('abc');
    expect((await deliver('slack', '\uFEFF{"type":"url_verification","challenge":"abc"}')).text).toBe('abc');
    const form = 'payload=%7B%22zen%22%3A1%7D';
    const headers = { ...fromGitHub('old', 'p', form, 'ping'), 'content-type': 'application/x-www-form-urlencoded' };
    const ping = await site.post('github', form, { headers });
    expect([ping.status, ping.headers.get('riser-run')]).toEqual([200, null]);
  });

  test('refuses what is signed but unfit, without an id or too large', async () => {
    expect((await deliver('stripe', '{"id":"evt_2"}')).status).toBe(400);
    expect((await deliver('stripe', '{"type":"paid"}')).status).toBe(400);
    expect((await deliver('github', '{')).status).toBe(400);
    expect((await deliver('github', '{"n":1e400}')).status).toBe(400);
    const headers = { ...fromGitHub('new', 'z', '{}'), 'content-encoding': 'compress' };
    expect((await site.post('github', '{}', { headers })).status).toBe(415);
    expect((await deliver('github', `"${'x'.repeat(2000)}"`)).status).toBe(413);
  });

  test('is listed as needing a public address', async () => {
    const { stdout } = await site.riser('ls');
    expect(stdout).toContain(`POST ${site.address('github')}`);
    expect(stdout).toMatch(/no public address, which is needed by github\/t, own\/t/);
    expect(stdout).toContain(site.address('echo').replace('http', 'ws'));
  });
});

describe.concurrent.for(MODES)('a socket, $mode,', ({ mode, recorded }) => {
  test('answers in order, and finishes its run after a goodbye', async () => {
    const count = recorded ? 3 : 2000;
    const { socket, heard, hears } = await dial(site.address(`talk-${mode}/order-${mode}`));
    for (let n = 0; n < count; n++) socket.send(JSON.stringify({ n }));
    await hears(count);
    expect(heard.map((text) => JSON.parse(text))).toEqual(Array.from({ length: count }, (_, n) => ({ n, at: n })));
    socket.close(1000);
    await site.noted(`order-${mode}`, 'over');
  });

  test.for([
    [1003, Buffer.from('{}')],
    [1007, '{"n":"one"}'],
    [1009, JSON.stringify({ n: 1, pad: 'x'.repeat(2000) })],
    [1011, '{"n":-1}'],
  ] as const)('closes with %i', async ([code, data]) => {
    const { socket, closed } = await dial(site.address(`talk-${mode}/closed`));
    socket.send(data);
    expect(await closed).toEqual({ code, reason: expect.not.stringContaining('internal') });
    expect(site.notes('closed')).toEqual([]);
  });

  test('takes no broken connection for a goodbye', async () => {
    const talk = async (tag) => {
      const { socket, hears } = await dial(site.address(`talk-${mode}/${tag}-${mode}`));
      socket.send('{"n":1}');
      await hears(1);
      return socket;
    };
    const [last, ...others] = await Promise.all(['last', 'broken', 'broken', 'broken', 'broken'].map(talk));
    for (const socket of others) socket.terminate();
    last.send('{"n":2}');
    last.close(1000);
    await site.noted(`last-${mode}`, 'over');
    expect(site.notes(`broken-${mode}`)).toEqual([]);
    if (!recorded) return;

    // The end of its messages would race with a run's cancellation.
    const query = `WorkflowId STARTS_WITH 'flow/${site.service}/' AND ExecutionStatus = 'Canceled'`;
    const cancelled = await vi.waitUntil(async () => {
      const { executions } = await site.temporal.workflowService.listWorkflowExecutions({
        namespace: 'default',
        query,
      });
      return executions.length >= others.length && executions;
    }, PATIENCE);
    for (const { execution } of cancelled) {
      const { events } = await site.temporal.workflow.getHandle(execution!.workflowId!).fetchHistory();
      const updates = events!.map(
        (event) => event.workflowExecutionUpdateAcceptedEventAttributes?.acceptedRequest?.input,
      );
      const messages = updates.filter((update) => update?.name === 'message');
      expect(messages.map((update) => Buffer.from(update!.args!.payloads![0]!.data!).toString())).not.toContain('null');
    }
  });

  test('can be fired by hand with a list of messages', async () => {
    const event = { params: { tag: 'fired' }, messages: [{ n: 5 }, { n: 6 }] };
    const { body } = await site.fire(`talk-${mode}`, 't', event);
    expect(body.replies).toMatchObject([{ body: { n: 5 } }, { body: { n: 6 } }]);
    expect((await site.fire(`talk-${mode}`, 't', { messages: [{ n: 1, m: 2 }] })).status).toBe(400);
  });
});

describe('a socket', () => {
  test('stops reading from a client that does not read, and loses nothing', async () => {
    const { socket, heard, hears } = await dial(site.address('echo'));
    const count = 400;
    socket.pause();
    for (let n = 0; n < count; n++) socket.send(`${n} `.padEnd(200_000));
    let unsent = -1;
    const hasStalled = () => unsent === (unsent = socket.bufferedAmount);
    await expect.poll(hasStalled, { ...PATIENCE, interval: 500 }).toBe(true);
    expect(unsent).toBeGreaterThan(10_000_000);
    socket.resume();
    await hears(count);
    expect(heard.map((text) => parseInt(text))).toEqual([...Array(count).keys()]);
    socket.close();
  });

  test('with no schema, refuses a number that no double holds', async () => {
    const { socket, closed } = await dial(site.address('free'));
    socket.send('{"n":1e400}');
    expect(await closed).toEqual({ code: 1007, reason: expect.stringContaining('/n must be a finite number') });
  });

  test('closes when it has been idle', async () => {
    expect((await (await dial(site.address('idle'))).closed).code).toBe(1000);
  });

  test('refuses before the handshake', async () => {
    await expect(dial(site.address('locked'))).rejects.toThrow('401');
    await expect(dial(site.address('nowhere'))).rejects.toThrow('404');
    await expect(dial(site.address('echo'), { origin: 'https://other.example' })).rejects.toThrow('403');
    expect((await site.call('echo')).status).toBe(426);
  });

  test('lets a key in, and keeps it from the run', async () => {
    const { heard, closed } = await dial(site.address('locked'), {
      headers: { 'x-api-key': 'new', 'x-plain': 'seen' },
    });
    await closed;
    expect(heard).toEqual([expect.stringContaining('x-plain')]);
    expect(heard[0]).not.toContain('x-api-key');
  });

  test('leaves a route alone whose caller offers HTTP/2', async () => {
    const headers = { connection: 'upgrade', upgrade: 'h2c' };
    const status = new Promise((resolve) =>
      get(site.address('plain'), { headers }, (answer) => resolve(answer.resume().statusCode)),
    );
    expect(await status).toBe(200);
  });

  test('goes on after deactivate, and says 1001 when the host stops', async () => {
    const { socket, hears, closed } = await dial(site.address('echo'));
    await site.order('deactivate');
    await expect(dial(site.address('echo'))).rejects.toThrow('404');
    socket.send('still here');
    await hears(1);
    expect(await site.host.stop()).toBe(0);
    expect((await closed).code).toBe(1001);
  });
});
