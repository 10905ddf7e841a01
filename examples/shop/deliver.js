// Plays the storefront or the bank: signs a webhook, and sends it.
//
//   node deliver.js order [FIELD=VALUE…]
//   node deliver.js payment CHARGE
import { createHmac, randomUUID } from 'node:crypto';

const { STOREFRONT_SECRET, BANK_SECRET, SHOP_URL = 'http://127.0.0.1:7401/connect/local' } = process.env;
const [kind, ...words] = process.argv.slice(2);

if (kind === 'order') {
  const sample = { email: 'ada@example.com', item: 'tea', cents: 900, card: '4242', address: '1 Main Street' };
  const order = {
    id: randomUUID().slice(0, 8),
    ...sample,
    ...Object.fromEntries(words.map((word) => word.split('='))),
  };
  await deliver('orders', STOREFRONT_SECRET, { ...order, cents: Number(order.cents) });
} else if (kind === 'payment') await deliver('payments', BANK_SECRET, { charge: words[0] });
else throw new Error('Say what to deliver: order, or payment.');

async function deliver(path, secret, value) {
  if (!secret) throw new Error('Export STOREFRONT_SECRET and BANK_SECRET, as for the host.');
  const body = JSON.stringify(value);
  const headers = { 'x-signature': createHmac('sha256', secret).update(body).digest('hex') };
  const response = await fetch(`${SHOP_URL}/${path}`, { method: 'POST', headers, body });
  if (!response.ok) throw new Error(await response.text());
  console.log(`The run is ${response.headers.get('riser-run')}`);
}
