import type { Command } from 'commander';
import { writeJson } from '../../common/exact-json.ts';
import type { Upload } from '../../schema/upload.ts';
import { downloadFile, uploadFile } from '../files.ts';
import { type JsonFlag, onHost, reportFailure, withClient } from '../operator.ts';

export function addFiles(program: Command): void {
  const group = program.command('files').description("put a file in a host's store, or get one from it");
  const putting = group
    .command('put')
    .description('upload a file, and print the reference that an input takes')
    .argument('<path>', 'the file, or - for standard input')
    .option('--name <name>', "(default: the file's own)")
    .option('--type <type>', 'its media type (default: by its extension)');
  onHost(putting, async (client, labels: Partial<Upload>, path) => {
    const data = await uploadFile(client, path, labels);
    return { data, lines: [writeJson(data)] };
  });

  const getting = group
    .command('get')
    .description('download a file')
    .argument('<id>', 'the id in its reference')
    .argument('<path>', 'where to save it, or - for standard output');
  withClient(getting, (client, { json }: JsonFlag, id, path) =>
    downloadFile(client, { id }, path).catch((error: unknown) => reportFailure(error, json)),
  );
}
