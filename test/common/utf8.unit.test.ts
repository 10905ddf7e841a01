import { expect, test } from 'vitest';
import { textOf } from '../../src/common/utf8.ts';

test.each([1, 5000])('text of %i words loses only its byte order mark, and must be UTF-8', (words) => {
  for (const text of ['plain ', 'café ', '日本😀\ufeff'].map((word) => word.repeat(words))) {
    expect(textOf(new TextEncoder().encode(`xy${text}`).subarray(2))).toBe(text);
    expect(textOf(Buffer.from(`\ufeff${text}`))).toBe(text);
    expect(() => textOf(Buffer.concat([Buffer.from(text), Buffer.of(0xed, 0xa0, 0x80)]))).toThrow('is not UTF-8');
  }
});
