/**
 * Nested untagged unions in which the branches that apply at a position depend on the last `depth` keys of its path,
 * so that there are 2^depth sets of them to tell apart.
 */
export function explodingUnion(depth: number, leaf: object): object {
  const to = (level: number) => ({ $ref: `#/$defs/level${level}` });
  const record = (properties: object) => ({ type: 'object', properties });
  const $defs: Record<string, object> = {
    level0: { anyOf: [record({ a: to(0), b: to(0) }), record({ a: to(1) })] },
    [`level${depth}`]: record({ leaf }),
  };
  for (let level = 1; level < depth; level++) {
    $defs[`level${level}`] = { anyOf: [record({ a: to(level + 1) }), record({ b: to(level + 1) })] };
  }
  return { ...record({ tree: to(0) }), $defs };
}
