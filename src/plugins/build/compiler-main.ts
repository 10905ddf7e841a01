// The program of the process that compiles plugins' files. It answers each message in turn.
import { compileFile, type SourceFile } from './compile-file.ts';

process.on('message', (input: SourceFile) => process.send?.(compileFile(input), undefined, undefined, () => {}));
// A terminal signals the whole process group. This process ends when its parent lets go of it.
for (const signal of ['SIGINT', 'SIGHUP']) process.on(signal, () => {});
