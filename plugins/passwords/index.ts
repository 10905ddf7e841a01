import { randomBytes, scryptSync, timingSafeEqual } from 'node:crypto';
import { type Context, nonRetryable } from 'riser-host/plugin';
import type { HashPasswordInput, HashPasswordOutput, VerifyPasswordInput, VerifyPasswordOutput } from './types.gen.ts';

const HASH = /^scrypt\$(1[4-7])\$([\w-]{22})\$([\w-]{43})$/;

export function HashPassword({ password }: HashPasswordInput, ctx: Context<{ cost: number }>): HashPasswordOutput {
  const salt = randomBytes(16).toString('base64url');
  const key = derive(password, salt, ctx.config.cost).toString('base64url');
  return { hash: ['scrypt', ctx.config.cost, salt, key].join('$') };
}

export function VerifyPassword({ password, hash }: VerifyPasswordInput): VerifyPasswordOutput {
  const [, cost, salt, key] = HASH.exec(hash) ?? [];
  // Another attempt would fail in the same way, so Temporal is told not to make one.
  if (!cost || !salt || !key) throw nonRetryable('the hash is not one that HashPassword made');
  return { matches: timingSafeEqual(derive(password, salt, Number(cost)), Buffer.from(key, 'base64url')) };
}

// Blocking is fine here: the handler has a worker thread, and Riser adds threads while calls wait.
function derive(password: string, salt: string, cost: number): Buffer {
  return scryptSync(password.normalize(), salt, 32, { N: 2 ** cost, maxmem: 256 * 1024 * 1024 });
}
