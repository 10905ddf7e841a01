// Stands in for `node:module` in the bundle. The schema model loads RE2 and the tests of formats through it. The console
// tests no formats, and uses the browser's own engine for patterns.

export function createRequire(): () => undefined {
  return () => undefined;
}
