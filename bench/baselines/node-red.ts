// The "Node-RED" baseline: HTTP in, a function that echoes, and the response, with no checks and no isolation.
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createRequire } from 'node:module';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';

const [installed = '', userDir = '', path = ''] = process.argv.slice(2);
const require = createRequire(join(installed, 'package.json'));
const RED = require('node-red');
const app = require('express')();

const nodes = [
  { id: 'in', type: 'http in', method: 'post', url: path, wires: [['echo']] },
  { id: 'echo', type: 'function', func: 'return msg;', outputs: 1, wires: [['out']] },
  { id: 'out', type: 'http response', wires: [] },
];
const flow = [{ id: 'tab', type: 'tab' }, ...nodes.map((node) => ({ ...node, z: 'tab' }))];
writeFileSync(join(userDir, 'flows.json'), JSON.stringify(flow));

const server = createServer(app);
RED.init(server, {
  userDir,
  flowFile: 'flows.json',
  httpAdminRoot: false,
  httpNodeRoot: '/',
  credentialSecret: false,
  telemetry: { enabled: false, updateNotification: false },
  logging: { console: { level: 'error' } },
});
app.use(RED.httpNode);
await Promise.all([once(RED.events, 'flows:started'), RED.start(), once(server.listen(0, '127.0.0.1'), 'listening')]);
console.log(JSON.stringify({ msg: 'listening', url: `http://127.0.0.1:${(server.address() as AddressInfo).port}` }));
console.log(JSON.stringify({ msg: 'ready' }));
