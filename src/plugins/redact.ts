import { MAX_TEXT_LENGTH } from './limits.ts';

const MASK = '[secret]';

/** Masking a shorter value would garble every text that happens to contain it, and hide nothing. */
const SHORTEST_SECRET = 4;

/** Makes a plugin's text fit to show: without its secrets, in the forms that they usually leak in, and of bounded size. */
export function redact(text: string, secrets: readonly string[]): string {
  const longestFirst = secrets.filter(({ length }) => length >= SHORTEST_SECRET).sort((a, b) => b.length - a.length);
  let masked = text;
  for (const secret of longestFirst) {
    const inUrl = encodeURIComponent(Buffer.from(secret).toString());
    for (const form of [secret, JSON.stringify(secret).slice(1, -1), inUrl]) masked = masked.replaceAll(form, MASK);
  }
  return masked.length > MAX_TEXT_LENGTH ? `${masked.slice(0, MAX_TEXT_LENGTH)}… (cut short)` : masked;
}

/** A copy of a value as plain JSON with every string redacted. Errors keep their message and stack. */
export function redactValue(value: unknown, secrets: readonly string[]): unknown {
  const json = JSON.stringify(value, (_key, member: unknown) => {
    if (typeof member === 'string') return redact(member, secrets);
    if (typeof member === 'bigint') return member.toString();
    if (member instanceof Error) return { type: member.name, message: member.message, stack: member.stack };
    return member;
  }) as string | undefined;
  return JSON.parse(json ?? 'null');
}
