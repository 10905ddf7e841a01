import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import type { Project } from '../support/project.ts';
import { startServer, type Queue, type Server } from '../support/server.ts';
import type { Declaration } from '../workloads/workload.ts';
import type { Encoding } from './envelope.ts';

const HERE = fileURLToPath(new URL('.', import.meta.url));
const BUILT = join(HERE, '../../node_modules/.cache/riser-bench');
const ENTRIES = [
  'inline.ts',
  'piscina.ts',
  'plain.ts',
  'grpc.ts',
  'envelope.ts',
  'proxy.ts',
  'echo-socket.ts',
  'upstream.ts',
  'node-red.ts',
  'one-step.ts',
  'workflow-route.ts',
  '../workloads/handlers.ts',
];

/** Baselines run as plain JavaScript, so that no TypeScript loader slows their start or their calls. */
export async function buildBaselines(): Promise<void> {
  await build({
    entryPoints: ENTRIES.map((entry) => join(HERE, entry)),
    entryNames: '[name]',
    outdir: BUILT,
    outExtension: { '.js': '.mjs' },
    bundle: true,
    packages: 'external',
    platform: 'node',
    format: 'esm',
  });
}

export function startRoute(kind: 'inline' | 'piscina', project: Project, declaration: Declaration): Promise<Server> {
  return startServer([join(BUILT, `${kind}.mjs`), project.write('declaration.json', JSON.stringify(declaration))]);
}

export function startUpstream(answerFile?: string): Promise<Server> {
  return startServer([join(BUILT, 'upstream.mjs'), ...(answerFile ? [answerFile] : [])]);
}

export function startEchoSocket(): Promise<Server> {
  return startServer([join(BUILT, 'echo-socket.mjs')]);
}

export function startProxy(project: Project, declaration: Declaration<string>, upstream: Server): Promise<Server> {
  const file = project.write('declaration.json', JSON.stringify(declaration));
  return startServer([join(BUILT, 'proxy.mjs'), file, upstream.url]);
}

export function startPlainWorker(queue: Queue, encoding: Encoding = 'envelope'): Promise<Server> {
  return startServer([join(BUILT, 'plain.mjs'), queue.address, queue.name, encoding], { http: false });
}

export function startWorkflowRoute(project: Project, declaration: Declaration, queue: Queue): Promise<Server> {
  const file = project.write('declaration.json', JSON.stringify(declaration));
  return startServer([join(BUILT, 'workflow-route.mjs'), file, queue.address, queue.name]);
}

/** Node-RED is no dependency of the project. It is installed beside the built baselines, the first time that it is needed. */
export function startNodeRed(project: Project, { activity }: Declaration): Promise<Server> {
  const prefix = join(BUILT, 'node-red');
  if (!existsSync(join(prefix, 'package-lock.json'))) {
    execFileSync('npm', ['install', '--prefix', prefix, '--ignore-scripts', '--no-audit', '--no-fund', 'node-red@4.1']);
  }
  return startServer([join(BUILT, 'node-red.mjs'), prefix, project.dir, `/v1/activities/${activity}/call`]);
}

export function startGrpcServer(): Promise<Server> {
  return startServer([join(BUILT, 'grpc.mjs'), join(HERE, '../../proto/backplane.proto')], { http: false });
}
