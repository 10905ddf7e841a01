import { SourceMap, type SourceMapPayload, type SourceOrigin } from 'node:module';

/** What V8 calls the bundle in a stack trace. */
export const BUNDLE_NAME = 'riser-plugin';

const BUNDLE_POSITION = new RegExp(`${BUNDLE_NAME}:(\\d+):(\\d+)`, 'g');

/** Makes every stack trace of this thread point at the author's lines. Node would do so only for a module on disk. */
export function mapStackTraces(sourceMap: string): void {
  let map: SourceMap | undefined;
  const original = (position: string, line: string, column: string): string => {
    map ??= new SourceMap(JSON.parse(sourceMap) as SourceMapPayload);
    const origin: Partial<SourceOrigin> = map.findOrigin(Number(line), Number(column));
    return origin.fileName === undefined ? position : `${origin.fileName}:${origin.lineNumber}:${origin.columnNumber}`;
  };
  Error.prepareStackTrace = (error, frames) => {
    const lines = frames.map((frame) => `    at ${(frame as { toString(): string }).toString()}`);
    return [Error.prototype.toString.call(error), ...lines].join('\n').replace(BUNDLE_POSITION, original);
  };
}
