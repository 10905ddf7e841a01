import type { SplitAmountInput, SplitAmountOutput } from './types.gen.ts';

/** Each part is rounded down, and the cents left over go to the parts that lost the most by it. */
export function SplitAmount({ amount, weights }: SplitAmountInput): SplitAmountOutput {
  const total = weights.reduce((sum, weight) => sum + BigInt(weight), 0n);
  const shares = weights.map((weight) => {
    const exact = BigInt(amount.cents) * BigInt(weight);
    return { cents: Number(exact / total), lost: exact % total };
  });
  const leftOver = shares.reduce((left, { cents }) => left - cents, amount.cents);
  for (const share of shares.toSorted((a, b) => Number(b.lost - a.lost)).slice(0, leftOver)) share.cents += 1;
  return { parts: shares.map(({ cents }) => ({ cents, currency: amount.currency })) };
}
