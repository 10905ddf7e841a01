// Takes a guide's steps in a new project. It differs from a person in what a shared machine requires: hosts get free
// ports, a service name of their own and the suite's Temporal, and the package is linked instead of installed.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect } from 'vitest';
import { project } from '../support/project.ts';
import { type HostProcess, RISER, serve } from '../support/riser.ts';
import { temporalAddress, uniqueQueue } from '../support/temporal.ts';
import { outputPattern, type Step } from './listings.ts';

type Command = Extract<Step, { kind: 'command' }>;

const CHECKOUT = join(dirname(RISER), '..');
const STARTS_HOST = /^npx riser (dev|serve)\b(.*)$/;

/** The real npx takes longer to start than most of the commands take to run. */
const NPX = `npx() {
  if [ "$1" = riser ]; then node "${RISER}" "\${@:2}"; else "${CHECKOUT}/node_modules/.bin/$1" "\${@:2}"; fi
}`;

/** A running host, with the names that the page has for it. */
interface Host {
  process: HostProcess;
  service: string;
  shown: { service: string; port: string; publicPort: string };
}

export class Reader {
  readonly project = project({ 'package.json': {} });
  readonly #hosts: Host[] = [];
  #env: Record<string, string | undefined> = {
    PATH: process.env.PATH,
    HOME: process.env.HOME,
    NODE_COMPILE_CACHE: process.env.NODE_COMPILE_CACHE,
  };
  #dev?: HostProcess;
  #hasSaved = false;
  #runId = '';

  constructor() {
    mkdirSync(this.project.path('node_modules'));
    symlinkSync(CHECKOUT, this.project.path('node_modules/riser-host'));
  }

  async follow(steps: Step[]) {
    for (const step of steps) {
      if (step.kind === 'command') await this.#type(step);
      if (step.kind === 'file') this.#save(step.path, step.text);
      if (step.kind === 'edit') {
        const parts = readFileSync(this.project.path(step.path), 'utf8').split(step.before);
        expect(parts, `${step.path} must have these lines once:\n${step.before}`).toHaveLength(2);
        this.#save(step.path, parts.join(step.after));
      }
    }
  }

  #save(path: string, content: string) {
    this.project.write({ [path]: content });
    this.#hasSaved = true;
  }

  async #type(command: Command) {
    // A person is slower than the file watcher. A reload ends when the host has what was saved.
    if (this.#hasSaved) await this.#dev?.reload();
    this.#hasSaved = false;

    const host = STARTS_HOST.exec(command.line);
    if (host) await this.#startHost(host[1] as 'dev' | 'serve', host[2].split(' ').filter(Boolean));
    else if (command.line.startsWith('export ')) await this.#export(command.line);
    else await this.#run(command);
  }

  async #startHost(command: 'dev' | 'serve', args: string[]) {
    /** Takes a flag out of the arguments, since the test gives it another value. */
    const take = (flag: string) => (args.includes(flag) ? args.splice(args.indexOf(flag), 2)[1] : undefined);
    take('--temporal');
    const shown = {
      service: take('--service') ?? 'riser',
      port: take('--port') ?? '7400',
      publicPort: take('--public-port') ?? '7401',
    };
    const service = uniqueQueue('docs');
    const env = this.#env;
    const process = await serve(this.project.dir, { command, temporal: temporalAddress(), service, args, env });
    this.#hosts.push({ process, service, shown });
    if (command === 'serve') return;
    this.#dev = process;
    this.#env.RISER_URL = process.url;
  }

  async #export(line: string) {
    const { stdout } = await this.#shell(`${line}\nnode -p 'JSON.stringify(process.env)'`);
    this.#env = JSON.parse(stdout);
  }

  async #run({ line, output, status }: Command) {
    const { stdout: raw, exitStatus } = await this.#shell(line.replace('RUN_ID', this.#runId));
    this.#runId = /"runId":"(.+?)"/.exec(raw)?.[1] ?? this.#runId;

    let printed = raw.replaceAll('\r', '').trimEnd();
    for (const [shown, real] of this.#addresses()) printed = printed.replaceAll(real, shown);
    for (const { service, shown } of this.#hosts) printed = printed.replaceAll(service, shown.service);
    const transcript = `$ ${line}\n${printed}\n`;
    expect(exitStatus, transcript).toBe(status);
    if (output) expect(printed, transcript).toMatch(outputPattern(output));
  }

  async #shell(commands: string) {
    let script = [NPX, 'exec 2>&1', commands].join('\n');
    for (const [shown, real] of this.#addresses()) script = script.replaceAll(shown, real);
    expect(script, 'An address that no host of the page has').not.toMatch(/127\.0\.0\.1:7\d{3}\b|localhost/);

    const shell = spawn('bash', ['-c', script], {
      cwd: this.project.dir,
      env: this.#env,
      stdio: ['ignore', 'pipe', 'ignore'],
    });
    const [stdout, [exitStatus]] = await Promise.all([text(shell.stdout), once(shell, 'close')]);
    return { stdout, exitStatus };
  }

  /** Each open port, as the page shows it and as it is. */
  #addresses() {
    return this.#hosts
      .flatMap(({ process, shown }) => [
        [`http://127.0.0.1:${shown.port}`, process.url],
        [`http://127.0.0.1:${shown.publicPort}`, process.publicUrl],
      ])
      .filter(([, real]) => real !== '');
  }
}
