// Carries out a Dockerfile without an engine: each stage is a folder, and this machine's Node stands for the base image.
import { cpSync, mkdirSync, readFileSync, renameSync, statSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { CHECKOUT, run } from './outside.ts';

export class Stage {
  readonly root: string;
  readonly env: Record<string, string> = {};
  /** The argument of each instruction that only sets something. */
  readonly settings: Record<string, string> = {};
  workdir: string;

  constructor(root: string) {
    this.root = this.workdir = root;
    mkdirSync(root, { recursive: true });
  }

  /** Moves the image's own absolute paths into the stage's folder. */
  rooted(text: string) {
    return text.replaceAll('/riser/', `${this.root}/riser/`);
  }

  command(instruction: string): string[] {
    return JSON.parse(this.rooted(this.settings[instruction] ?? '').replace(/^[^[]*/, ''));
  }
}

/** Gives the last stage. `adjust` may change an earlier one once it is built, as a build context would. */
export async function buildImage(folder: string, adjust: (name: string, stage: Stage) => void) {
  const text = readFileSync(join(CHECKOUT, 'Dockerfile'), 'utf8');
  const lines = text
    .replaceAll('\\\n', '')
    .split('\n')
    .filter((line) => /^[A-Z]/.test(line) && !line.startsWith('ARG'));
  const stages = new Map<string, Stage>();
  let [name, stage] = ['', new Stage(folder)];
  for (const line of lines) {
    const [instruction = '', ...words] = line.split(/ +/);
    const argument = line.slice(instruction.length + 1);
    if (instruction === 'FROM') {
      adjust(name, stage);
      name = words[2] ?? 'image';
      stages.set(name, (stage = new Stage(join(folder, name))));
    } else if (instruction === 'WORKDIR') mkdirSync((stage.workdir = stage.rooted(argument)), { recursive: true });
    else if (instruction === 'RUN') await run(stage.workdir, 'sh', '-c', stage.rooted(argument));
    else if (instruction === 'COPY') copy(words, stage, stages);
    else if (instruction === 'ENV')
      Object.assign(stage.env, Object.fromEntries(words.map((word) => stage.rooted(word).split('='))));
    else stage.settings[instruction] = argument;
  }
  return stage;
}

function copy(words: string[], stage: Stage, stages: Map<string, Stage>) {
  const from = stages.get(words.find((word) => word.startsWith('--from='))?.slice(7) ?? '');
  const sources = words.filter((word) => !word.startsWith('--'));
  const destination = sources.pop() ?? '';
  const target = join(destination.startsWith('/') ? stage.root : stage.workdir, destination);
  for (const source of sources.map((each) => join(from?.root ?? CHECKOUT, each))) {
    const into = statSync(source).isDirectory() ? target : join(target, basename(source));
    mkdirSync(dirname(into), { recursive: true });
    // No part of a stage is taken twice, and moving spares a copy of node_modules.
    if (from) renameSync(source, into);
    else cpSync(source, into, { recursive: true, filter: (path) => !isIgnored(path) });
  }
}

const IGNORED = readFileSync(join(CHECKOUT, '.dockerignore'), 'utf8')
  .split('\n')
  .filter(Boolean)
  .map((pattern) =>
    pattern.replaceAll('.', '\\.').replaceAll(/\*\*\/|\*/g, (stars) => (stars === '*' ? '[^/]*' : '(.*/)?')),
  )
  .map((pattern) => new RegExp(`^${pattern}$`));

function isIgnored(path: string) {
  return IGNORED.some((pattern) => pattern.test(path.slice(CHECKOUT.length)));
}
