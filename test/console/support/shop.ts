// The plugin that the console's tests look at.
import { plugin } from '../../support/project.ts';

export const MARKUP = '<img src=x onerror="throw 1"><b>bold</b>';
export const HUGE = '9007199254740993';

const CODE = `
  import { nonRetryable } from 'riser-host/plugin';
  export function PlaceOrder(order, ctx) {
    ctx.log.info('order placed');
    return { id: order.id, lines: order.lines.length, method: order.payment?.method ?? 'none' };
  }
  export function Refund({ reason }, ctx) {
    ctx.log.warn(reason);
    throw nonRetryable(new Error(reason));
  }
  export const Echo = (input) => input;
  export const Mirror = (bytes) => bytes;
  export const Crash = () => process.exit(1);
`;

const WORKFLOWS = `
  import { activity, sleep } from 'riser-host/workflow';
  export async function Fulfil({ id, waitMs, refund }) {
    const placed = await activity('PlaceOrder')({ id, customer: 'ada@example.com' });
    await sleep(waitMs);
    if (refund) await activity('Refund')({ reason: refund });
    return placed;
  }
`;

const id = { type: 'integer', 'x-bigint': true, description: 'The number of the order.' };

export const ORDER = {
  type: 'object',
  required: ['id', 'customer'],
  properties: {
    id,
    customer: { type: 'string', format: 'email' },
    priority: { enum: ['normal', 'express'], default: 'normal' },
    lines: { type: 'array', items: { $ref: '#/$defs/line' } },
    payment: {
      oneOf: [
        {
          type: 'object',
          required: ['method', 'days'],
          properties: { method: { const: 'invoice' }, days: { type: 'integer' } },
        },
        {
          type: 'object',
          required: ['method', 'number'],
          properties: { method: { const: 'card' }, number: { type: 'string', 'x-secret': true } },
        },
      ],
    },
  },
  $defs: {
    line: {
      type: 'object',
      required: ['sku'],
      properties: {
        sku: { type: 'string', minLength: 3 },
        parts: { type: 'array', items: { $ref: '#/$defs/line' }, description: 'What a bundle is made of.' },
      },
    },
  },
};

const RECEIPT = {
  type: 'object',
  required: ['id'],
  properties: { id, lines: { type: 'integer' }, method: { type: 'string' } },
};

export function shop({ order = ORDER as object, hasWorkflow = false } = {}) {
  const Fulfil = {
    description: 'Places an order, and waits for the warehouse.',
    input: {
      type: 'object',
      required: ['id'],
      properties: { id, waitMs: { type: 'integer', default: 50 }, refund: { type: 'string' } },
    },
    output: RECEIPT,
  };
  const activities = {
    Mirror: { raw: true },
    PlaceOrder: { description: 'Takes an order and its payment.', input: order, output: RECEIPT },
    Refund: {
      description: MARKUP,
      input: { type: 'object', properties: { reason: { type: 'string', description: MARKUP } } },
    },
  };
  const descriptor = {
    version: '2.1.0',
    description: 'Orders and refunds.',
    activities,
    workflows: hasWorkflow ? { Fulfil } : undefined,
  };
  return { ...plugin('shop', CODE, descriptor), ...(hasWorkflow && { 'plugins/shop/workflows.ts': WORKFLOWS }) };
}
