// The senders that a webhook knows by name, in the format of a flow's own scheme. A delivery must fit one of its
// sender's schemes. `dedupe` and the id name a delivery's run, so a change to either lets a retry run twice.
import type { WrittenScheme } from './scheme.ts';

const standardWebhooks = (brand: string): WrittenScheme => ({
  header: `${brand}-signature`,
  layout: 'v1,{signature}',
  signed: '{id}.{timestamp}.{body}',
  encoding: 'base64',
  secretPrefix: 'whsec_',
  secretEncoding: 'base64',
  timestampHeader: `${brand}-timestamp`,
  idHeader: `${brand}-id`,
});

/** Only the body is signed, and one event may send the same body under several topics. */
const shopify = (brand: string): WrittenScheme => ({
  header: `${brand}-hmac-sha256`,
  encoding: 'base64',
  idHeader: [`${brand}-event-id`, `${brand}-webhook-id`],
  dedupe: `{id} {header.${brand}-topic} {header.${brand}-handle} {body}`,
});

/** A message's SID comes with each of its statuses, and the header that tells retries apart is not signed. */
const twilio = (algorithm: 'sha1' | 'sha256'): WrittenScheme => ({
  header: 'x-twilio-signature',
  signed: '{url}{fields}',
  bodyHash: 'query.bodySHA256',
  algorithm,
  encoding: 'base64',
  dedupe: '{path}{fields}',
  answer: '<?xml version="1.0" encoding="UTF-8"?><Response/>',
  answerType: 'text/xml',
});

export const PROVIDERS = {
  github: [
    {
      header: 'x-hub-signature-256',
      layout: 'sha256={signature}',
      hidden: ['x-hub-signature'],
      idHeader: 'x-github-delivery',
      challenge: { when: { 'header.x-github-event': 'ping' } },
    },
  ],
  stripe: [{ header: 'stripe-signature', layout: 't={timestamp},v1={signature}', idField: 'id' }],
  slack: [
    {
      header: 'x-slack-signature',
      layout: 'v0={signature}',
      signed: 'v0:{timestamp}:{body}',
      timestampHeader: 'x-slack-request-timestamp',
      idField: ['event_id', 'trigger_id'],
      idOptional: true,
      challenge: [
        { when: { 'body.type': 'url_verification' }, answer: '{body.challenge}' },
        { when: { 'body.ssl_check': '*' }, unsigned: true },
      ],
    },
  ],
  standard: [standardWebhooks('webhook'), standardWebhooks('svix')],
  svix: [standardWebhooks('svix'), standardWebhooks('webhook')],
  shopify: [shopify('x-shopify'), shopify('shopify')],
  gitlab: [
    { ...standardWebhooks('webhook'), dedupe: '{id} {body}' },
    {
      header: 'x-gitlab-token',
      algorithm: 'token',
      // An older GitLab sends only the second, which the events that one webhook causes all share.
      idHeader: ['idempotency-key', 'x-gitlab-event-uuid'],
      idOptional: true,
      dedupe: '{id} {body}',
    },
  ],
  zoom: [
    {
      header: 'x-zm-signature',
      layout: 'v0={signature}',
      signed: 'v0:{timestamp}:{body}',
      timestampHeader: 'x-zm-request-timestamp',
      // The body has the event's time, in milliseconds.
      dedupe: '{body}',
      challenge: {
        when: { 'body.event': 'endpoint.url_validation' },
        sign: 'body.payload.plainToken',
        answer: { plainToken: '{body.payload.plainToken}', encryptedToken: '{signature}' },
      },
    },
  ],
  telegram: [
    {
      header: 'x-telegram-bot-api-secret-token',
      algorithm: 'token',
      idField: 'update_id',
      // Each bot counts its own updates.
      dedupe: '{id} {body}',
    },
  ],
  twilio: [twilio('sha1'), twilio('sha256')],
  meta: [
    {
      header: 'x-hub-signature-256',
      layout: 'sha256={signature}',
      hidden: ['x-hub-signature'],
      dedupe: '{body}',
      challenge: {
        method: 'GET',
        when: { 'query.hub.mode': 'subscribe' },
        token: 'query.hub.verify_token',
        answer: '{query.hub.challenge}',
      },
    },
  ],
} satisfies Record<string, WrittenScheme[]>;

export type ProviderName = keyof typeof PROVIDERS;
