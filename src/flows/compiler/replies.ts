// Compiles a `reply`, and decides whether it sends a file.
import type { Path } from '../../plugins/descriptor/document.ts';
import { asReplyHead } from '../interpreter/checks.ts';
import { isJsonType } from '../interpreter/environment.ts';
import { asReplyFile } from '../interpreter/reply-file.ts';
import { fieldIn, type ReplyAction, type Tree } from '../plan.ts';
import type { Problems } from '../problems.ts';
import { checkFit, compileAs } from './fit.ts';
import type { WrittenStep } from './format.ts';
import type { Names } from './names.ts';
import { DYN, INT, mapOf, nameOf, recordOf, type Shape, STRING } from './shapes.ts';
import { compileValue, type Typed } from './values.ts';

const HEAD = recordOf({ status: INT, headers: mapOf(DYN), event: DYN, id: DYN });
const FILE = recordOf({ id: STRING, base64: STRING, name: STRING, type: STRING, size: INT });
const UPLOAD_FIELDS = ['id', 'name', 'type', 'size'];

/** JSON is never meant under these. Under `application/octet-stream` it may be, as a download. */
const FILE_TYPE = /^(?:(?:image|audio|video|font)\/|application\/(?:pdf|zip|gzip)\b)/i;
const BYTES_TYPE = /^application\/(?:octet-stream|vnd\.)/i;

/** `body` is what the reply sends, under either key. */
export function compileReply(
  { body: written, file, stream, ...rest }: NonNullable<WrittenStep['reply']>,
  path: Path,
  names: Names,
  problems: Problems,
): { action: ReplyAction; body: Typed | undefined } {
  const known = problems.all.length;
  const { value: head } = compileAs(rest, HEAD, 'the reply', path, names, problems);
  if (problems.all.length === known) checkHead(head.tree, path, problems);

  const [key, given] = file === undefined ? ['body', written] : ['file', file];
  const body = given === undefined ? undefined : compileValue(given, [...path, key], names, problems);
  const type = fieldIn(fieldIn(head.tree, 'headers'), 'content-type');
  const isFile =
    body && (file !== undefined || (!stream && type && isMeantAsFile(body.shape, type))) ? true : undefined;
  if (isFile && problems.all.length === known) checkFile(body!, [...path, key], problems);

  const refuse = (other: string, message: string): void =>
    problems.add([...path, other], { code: 'invalid-option', message, remedy: `Remove ${other}, or ${key}.` });
  if (file !== undefined && written !== undefined) refuse('body', 'a reply has either a body or a file');
  if (isFile && stream) refuse('stream', 'a file cannot be an item of a stream');
  if (isFile && (rest.status === 204 || rest.status === 304)) refuse('status', `a ${rest.status} has no content`);
  return { action: { kind: 'reply', head, body: body?.value, stream, isFile }, body };
}

/** For a body under a content type. One of unknown shape is looked at when it is sent. */
function isMeantAsFile(wrapped: Shape, type: Tree): boolean {
  const shape = bare(wrapped);
  const named = 'literal' in type ? String(type.literal) : '';
  if (isJsonType(named) || shape.kind === 'dyn' || shape.kind === 'null') return false;
  if (shape.kind === 'string') return shape.isBase64 === true && (FILE_TYPE.test(named) || BYTES_TYPE.test(named));
  if (shape.kind === 'bytes' || FILE_TYPE.test(named)) return true;
  const fields = shape.kind === 'object' ? [...shape.fields.keys()] : [];
  return fields.length === UPLOAD_FIELDS.length && UPLOAD_FIELDS.every((name) => fields.includes(name));
}

function checkFile({ value: { tree }, shape: wrapped }: Typed, path: Path, problems: Problems): void {
  const shape = bare(wrapped);
  const remedy = 'Give an upload, base64 text, or an object such as { base64: made.data, name: made.name }.';
  const refuse = (message: string): void => problems.add(path, { code: 'type-mismatch', message, remedy });
  if (shape.kind === 'object') {
    const sources = ['id', 'base64'].filter((name) => shape.fields.has(name)).length;
    if (sources === 0 && (shape.isWritten || !shape.others)) return refuse('a file needs the field id or base64');
    if (sources === 2 && shape.isWritten) return refuse('a file has either id or base64');
    checkFit(shape, FILE, 'the file', path, problems);
  } else if (!['dyn', 'string', 'bytes'].includes(shape.kind)) return refuse(`a file cannot be ${nameOf(shape)}`);

  const content = fieldIn(tree, 'base64') ?? tree;
  try {
    if ('literal' in content) asReplyFile(content.literal);
  } catch (error) {
    problems.add(path, { code: 'invalid-value', message: (error as Error).message, remedy });
  }
}

function bare(shape: Shape): Shape {
  return shape.kind === 'optional' ? shape.value : shape;
}

/** Checks the literals of a reply's head as a run would. */
function checkHead(head: Tree, path: Path, problems: Problems): void {
  for (const [key, tree] of 'fields' in head ? head.fields : []) {
    try {
      asReplyHead({ [key]: literalsOf(tree) });
    } catch (error) {
      const remedy = `Change ${key}, or every run that gets here fails.`;
      problems.add([...path, key], { code: 'invalid-value', message: (error as Error).message, remedy });
    }
  }
}

/** A header whose value is worked out later still has a name to check. */
function literalsOf(tree: Tree): unknown {
  if ('literal' in tree) return tree.literal;
  if (!('fields' in tree)) return undefined;
  return Object.fromEntries(tree.fields.map(([name, value]) => [name, literalsOf(value) ?? '']));
}
