import { MAX_TEXT_LENGTH } from './limits.ts';

export const REDACTED = '[secret]';

/** Masking a shorter value would garble every text that happens to contain it, and hide nothing. */
const SHORTEST_SECRET = 4;

/** `console.log` shows this much of a string inside an object, and breaks it at its line ends. */
const PRINTED_LENGTH = 10_000;
const SHORTEST_LINE = 12;

/** The forms that secrets usually leak in, in the order in which to replace them. */
export function formsOf(secrets: readonly string[]): string[] {
  const worthMasking = secrets.filter(({ length }) => length >= SHORTEST_SECRET);
  const longestFirst = worthMasking.flatMap(piecesOf).sort((a, b) => b.length - a.length);
  const forms = longestFirst.flatMap((secret) => {
    const inUrl = encodeURIComponent(Buffer.from(secret).toString());
    return [secret, JSON.stringify(secret).slice(1, -1), secret.replaceAll('\\', '\\\\'), inUrl];
  });
  return [...new Set([...forms, ...worthMasking.flatMap(base64Of)])];
}

/**
 * A secret's base64, whole and as it stands in that of a longer text such as `user:password`. There it may begin at any
 * of three offsets, and the characters at its two ends depend on its neighbours too.
 */
function base64Of(secret: string): string[] {
  const bytes = Buffer.from(secret);
  const within = [0, 1, 2].map((offset) => {
    const encoded = Buffer.concat([Buffer.alloc(offset), bytes]).toString('base64');
    return encoded.slice(Math.ceil((offset * 4) / 3), Math.floor(((offset + bytes.length) * 4) / 3));
  });
  const forms = [bytes.toString('base64'), ...within];
  return forms.flatMap((form) => [form, form.replaceAll('+', '-').replaceAll('/', '_')]);
}

/** Makes a plugin's text fit to show: without its secrets, and of bounded size. */
export function redact(text: string, secrets: readonly string[]): string {
  const masked = formsOf(secrets).reduce((rest, form) => rest.replaceAll(form, REDACTED), text);
  return masked.length > MAX_TEXT_LENGTH ? `${masked.slice(0, MAX_TEXT_LENGTH)}… (cut short)` : masked;
}

function piecesOf(secret: string): string[] {
  const lines = secret.slice(0, PRINTED_LENGTH).split(/\r?\n/);
  return [secret, ...lines.filter((line) => line !== secret && line.trim().length >= SHORTEST_LINE)];
}

/** A copy of a value as plain JSON with every string, number and key redacted. Errors keep their message and stack. */
export function redactValue(value: unknown, secrets: readonly string[]): unknown {
  const json = JSON.stringify(value, (_key, member: unknown) => {
    if (typeof member === 'string') return redact(member, secrets);
    if (typeof member === 'bigint') return redact(member.toString(), secrets);
    if (typeof member === 'number' && isSecret(String(member), secrets)) return REDACTED;
    if (member instanceof Error) return { type: member.name, message: member.message, stack: member.stack };
    return member;
  }) as string | undefined;
  if (secrets.length === 0) return JSON.parse(json ?? 'null');
  return JSON.parse(json ?? 'null', (_key, member: unknown) => {
    if (typeof member !== 'object' || member === null || Array.isArray(member)) return member;
    return Object.fromEntries(
      Object.entries(member).map(([key, inner]) => [isSecret(key, secrets) ? REDACTED : key, inner]),
    );
  });
}

function isSecret(text: string, secrets: readonly string[]): boolean {
  return text.length >= SHORTEST_SECRET && secrets.includes(text);
}
