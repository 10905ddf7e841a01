/** Node's `http`. An `import` of it reads every export, and from Node 22 that loads a WebSocket client, in about 30 ms. */
export const http = process.getBuiltinModule('node:http');
