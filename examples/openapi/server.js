// A small shop that knows nothing of Riser. Fastify writes its OpenAPI document.
import swagger from '@fastify/swagger';
import Fastify from 'fastify';

const items = new Map([['tea', { id: 'tea', name: 'Green tea', cents: 450 }]]);

const params = { type: 'object', required: ['id'], properties: { id: { type: 'string' } } };
const changes = { type: 'object', properties: { name: { type: 'string' }, cents: { type: 'integer', minimum: 0 } } };
const item = {
  type: 'object',
  required: ['id', 'name', 'cents'],
  properties: { ...params.properties, ...changes.properties },
};

const app = Fastify();
await app.register(swagger, { openapi: { info: { title: 'Shop', version: '1' } } });
app.get('/openapi.json', { schema: { hide: true } }, () => app.swagger());

app.addHook('onRequest', async (request, reply) => {
  if (request.headers.authorization !== `Bearer ${process.env.SHOP_TOKEN}`) {
    return reply.code(401).send({ message: 'Wrong token' });
  }
});

app.get(
  '/items',
  {
    schema: {
      operationId: 'list_items',
      summary: 'Lists the items.',
      querystring: { type: 'object', properties: { maxCents: { type: 'integer' } } },
      response: { 200: { type: 'array', items: item } },
    },
  },
  ({ query: { maxCents = Infinity } }) => [...items.values()].filter(({ cents }) => cents <= maxCents),
);

app.patch(
  '/items/:id',
  {
    schema: { operationId: 'update_item', summary: 'Changes an item.', params, body: changes, response: { 200: item } },
  },
  ({ params: { id }, body }, reply) =>
    items.has(id) ? Object.assign(items.get(id), body) : reply.code(404).send({ message: `There is no ${id}` }),
);

console.log(await app.listen({ host: '127.0.0.1', port: Number(process.env.PORT ?? 7501) }));
