// The templates of a scheme: text with names in braces, such as `v0:{timestamp}:{body}`.

const NAME = /\{([A-Za-z][^{}\s"]*)\}/;
const NAMES = new RegExp(NAME, 'g');

/** A value of a request: `body.order.id`, `query.hub.mode` or `header.x-event`. */
export const PLACE = /^(?:body|query|header)\.[^{}\s"]+$/;

/** Where a layout's next entry begins: after a value, at a separator that a label follows. */
const NEXT_ENTRY = /(?<=\}"?)[,;\s]+(?=[^{,;\s])/;

/** The template's own text is at the even indexes, and its names are at the odd ones. */
export function partsOf(template: string): string[] {
  return template.split(NAME);
}

export function namesIn(template: string): string[] {
  return partsOf(template).filter((_part, index) => index % 2 === 1);
}

/** A value is put in once, and never read as a template itself. */
export function fill(template: string, valueOf: (name: string) => string | undefined): string {
  return template.replace(NAMES, (_match, name: string) => valueOf(name) ?? '');
}

/**
 * The values of each name of a layout, such as `t={timestamp},v1={signature}`, in a header. The layout's entries may
 * come in any order, several times, and among others.
 */
export function readLayout(layout: string, header: string): Record<string, string[]> {
  const values: Record<string, string[]> = {};
  for (const entry of layout.split(NEXT_ENTRY)) {
    const names = namesIn(entry);
    for (const [, ...found] of header.matchAll(patternOf(entry)))
      for (const [index, name] of names.entries()) (values[name] ??= []).push(found[index]!);
  }
  return values;
}

/** A value cannot hold the character that follows it, so the pattern has only one way to match. */
function patternOf(entry: string): RegExp {
  const parts = partsOf(entry);
  const source = parts.map((part, index) =>
    index % 2 === 0 ? escaped(part) : `([^,;\\s${escaped(parts[index + 1]!.slice(0, 1))}]+)`,
  );
  return new RegExp(`(?<![^,;\\s])${source.join('')}(?![^,;\\s])`, 'g');
}

function escaped(text: string): string {
  return text.replace(/[^\w]/g, '\\$&');
}
