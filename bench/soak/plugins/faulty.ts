const never = (): Promise<never> => new Promise(() => {});

export function Ping(): object {
  return {};
}

export function Loop(): never {
  for (;;);
}

export function Exit(): never {
  process.exit(3);
}

export function StrayException(): Promise<never> {
  setImmediate(() => {
    throw new Error('a stray exception');
  });
  return never();
}

export function StrayRejection(): Promise<never> {
  void Promise.reject(new Error('a stray rejection'));
  return never();
}

/** In small pieces: one huge allocation aborts the whole process, which no thread can contain. */
export function HeapOverrun(): never {
  const hoard: object[][] = [];
  for (;;) hoard.push(Array.from({ length: 1000 }, (_, index) => ({ index })));
}

export const NeverSettles = never;

export function Unserialisable(): object {
  const circle: Record<string, unknown> = {};
  circle.self = circle;
  return circle;
}
