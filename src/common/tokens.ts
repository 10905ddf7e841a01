import { hash, timingSafeEqual } from 'node:crypto';

/** A test of whether a text is one of `valid`, in time that depends on none of them. */
export function tokenCheck(valid: readonly string[]): (given: string) => boolean {
  const digests = valid.map(digestOf);
  return (given) => {
    const digest = digestOf(given);
    return digests.filter((each) => timingSafeEqual(each, digest)).length > 0;
  };
}

function digestOf(token: string): Buffer {
  return hash('sha256', token, 'buffer');
}
