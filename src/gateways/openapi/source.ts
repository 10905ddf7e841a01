import { hash } from 'node:crypto';
import { readFile, stat } from 'node:fs/promises';
import { posix, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { remember } from '../../common/memo.ts';
import type { DescribeContext, Skipped } from '../../plugins/author/index.ts';
import { configuredHeaders, finalError } from '../relay/calls.ts';
import type { Overlays } from '../relay/overlay.ts';
import { documentUrlOf, type OpenApiConfig } from './config.ts';
import { onAbortOf, send } from './exchange.ts';

const DOCUMENT_LIMIT = { maxAnswer: '32MB', maxBytes: 32 * 1024 * 1024 };

/** The bytes of a document and of the files that it refers to, and its overlays. Each is read once. */
export class Source {
  readonly uri: string;
  readonly #root: URL;
  readonly #ctx: DescribeContext<OpenApiConfig>;
  readonly #bytes = new Map<string, Promise<Buffer>>();
  #overlayBytes: Promise<(Buffer | string)[]> | undefined;
  #overlays: Overlays | undefined;

  constructor(ctx: DescribeContext<OpenApiConfig>) {
    this.#ctx = ctx;
    this.#root = documentUrlOf(ctx.config) ?? pathToFileURL(resolve(ctx.plugin.folder, ctx.config.document));
    this.#root.hash = '';
    this.uri = this.#root.href;
  }

  /** The error is final for a file, and retryable for a document that is fetched. */
  fault(uri: string, complaint: string): Error {
    const message = `${decodeURI(posix.basename(new URL(uri).pathname)) || 'the document'} ${complaint}`;
    return this.#root.protocol === 'file:' ? finalError(message) : new Error(message);
  }

  read(uri: string): Promise<Buffer> {
    return remember(this.#bytes, uri, () => this.#read(new URL(uri)));
  }

  /** A URI as seen from the document, which is the same on every machine. */
  relative(uri: string): string {
    const { pathname, search } = new URL(uri);
    return `./${posix.relative(posix.dirname(`${this.#root.pathname}_`), pathname)}${search}`;
  }

  /** The parsed content of a file, with the config's overlays applied. */
  async overlaid(uri: string, content: unknown): Promise<unknown> {
    if (this.#ctx.config.overlay === undefined || content instanceof Error) return content;
    // The etag's bytes are read first, so that a save in between leaves it stale, never wrong.
    await this.#readOverlays();
    this.#overlays ??= new (await import('../relay/overlay.ts')).Overlays(this.#ctx);
    return this.#overlays.apply(content, uri === this.uri ? '' : this.relative(uri));
  }

  /** The overlays' actions that have matched nothing. */
  get skipped(): Skipped[] {
    return this.#overlays?.skipped ?? [];
  }

  /** Identifies what the document, these other files and the overlays hold. */
  async etag(files: readonly string[]): Promise<string> {
    const others = files.map((file) => this.read(new URL(file, this.#root).href).catch(() => ''));
    const contents = await Promise.all([this.read(this.uri), ...others]);
    contents.push(...(await this.#readOverlays()));
    return hash('sha256', contents.map((content) => hash('sha256', content)).join());
  }

  /** A file may refer to files, and a fetched document to its own origin. */
  reaches(uri: string): boolean {
    const url = new URL(uri);
    return url.protocol === this.#root.protocol && url.host === this.#root.host;
  }

  #readOverlays(): Promise<(Buffer | string)[]> {
    const { config, plugin } = this.#ctx;
    const read = (path: string): Promise<Buffer | string> => readFile(resolve(plugin.folder, path)).catch(() => '');
    return (this.#overlayBytes ??= Promise.all([config.overlay ?? []].flat().map(read)));
  }

  async #read(url: URL): Promise<Buffer> {
    if (!this.reaches(url.href)) throw finalError('it is neither a file beside the document nor on its origin');
    if (url.protocol !== 'file:') return this.#fetch(url);
    const stats = await stat(url).catch(() => undefined);
    if (!stats?.isFile()) throw this.fault(url.href, "does not exist; a path starts from the plugin's folder");
    if (stats.size > DOCUMENT_LIMIT.maxBytes) throw this.fault(url.href, `is over ${DOCUMENT_LIMIT.maxAnswer}`);
    return readFile(url);
  }

  async #fetch(url: URL): Promise<Buffer> {
    const { config, signal } = this.#ctx;
    const isOwn = config.baseUrl === undefined || new URL(config.baseUrl).origin === url.origin;
    const headers = { ...(isOwn && configuredHeaders(config)), accept: 'application/json, application/yaml, */*' };
    const request = { origin: url.origin, path: url.pathname + url.search, method: 'GET', headers };
    const { status, body } = await send(request, { ...DOCUMENT_LIMIT, onAbort: onAbortOf(signal) });
    if (status < 300) return body;
    throw this.fault(url.href, `cannot be fetched: ${url.origin} answered ${status}`);
  }
}
