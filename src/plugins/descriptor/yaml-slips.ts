// YAML gives some characters a meaning that a writer seldom has in mind. It then reads on, or complains of something else.
import { type Document, isCollection, visit, type YAMLError } from 'yaml';

/** Its text is never quoted, since it may be a secret. */
export interface Slip {
  readonly offset: number;
  readonly message: string;
  readonly remedy: string;
}

/** One slip makes many errors, and only the first is worth reading. */
export function firstSlip(yaml: Document, text: string, language: string): Slip | undefined {
  const tags = yaml.warnings.filter(({ code }) => code === 'TAG_RESOLVE_FAILED').map(({ pos }) => tagAt(pos[0]));
  const [error] = yaml.errors;
  const slips = [...tags, ...(error ? [syntaxSlip(error, text, language)] : misreadIn(yaml, text))];
  return slips.sort((one, other) => one.offset - other.offset)[0];
}

function tagAt(offset: number): Slip {
  const remedy = 'Put the whole value in quotes, as in "!has(card.owner)".';
  return { offset, message: 'YAML reads a value that starts with ! as a tag', remedy };
}

/** What parses without a warning, and loses its meaning. */
function misreadIn(yaml: Document, text: string): Slip[] {
  const slips: Slip[] = [];
  visit(yaml, {
    Scalar(_key, { tag, range }) {
      if (tag === '!') slips.push(tagAt(text.lastIndexOf('!', range![0])));
    },
    Pair(_key, { key }) {
      if (!isCollection(key)) return;
      slips.push({
        offset: key.range![0],
        message: 'A key cannot be a mapping or a list, which is how YAML reads {{ }}',
        remedy: 'There are no templates. In a flow, write the bare expression, as in card.title. Put text in quotes.',
      });
    },
  });
  return slips;
}

function syntaxSlip({ code, message, pos: [offset] }: YAMLError, text: string, language: string): Slip {
  return {
    offset,
    message: code === 'MULTIPLE_DOCS' ? 'The file holds more than one YAML document' : message,
    remedy:
      pastedRemedy(text) ?? bracketRemedy(message, language) ?? `Correct the ${language} at or just before this place.`,
  };
}

/** Text that was copied from a page brings faults of its own. */
function pastedRemedy(text: string): string | undefined {
  if (text.trimStart().startsWith('```')) return 'Remove the ``` lines around the text.';
  if (/^ *\u00a0|:\u00a0/m.test(text)) return 'The file has no-break spaces where plain ones belong: replace them.';
  return undefined;
}

function bracketRemedy(message: string, language: string): string | undefined {
  if (language !== 'YAML' || !/^Unexpected flow-(?:map|seq)-start at node end/.test(message)) return undefined;
  return 'Inside { } or [ ], put a value that has brackets of its own in quotes, as in "cards/{id}".';
}
