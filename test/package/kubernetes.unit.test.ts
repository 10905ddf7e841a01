import { readFileSync } from 'node:fs';
import { Command } from 'commander';
import { expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { addServe } from '../../src/cli/commands/serve.ts';
import { ROUTES } from '../../src/resources/routes.ts';
import { resolveSettings } from '../../src/settings/settings.ts';
import { bucketOf } from '../../src/settings/store.ts';
import type { Json } from '../support/riser.ts';

const read = (path: string) => readFileSync(new URL(`../../${path}`, import.meta.url), 'utf8');
const objects: Json[] = parseAllDocuments(read('kubernetes/riser.yaml')).map((each) => each.toJS());
const all = (wanted: string) => objects.filter(({ kind }) => kind === wanted);
const { metadata, spec: pod } = all('Deployment')[0].spec.template;
const [host] = pod.containers;

/** What `riser serve` makes of the container's arguments and variables. */
function settingsOfPod() {
  const program = new Command().exitOverride();
  addServe(program);
  const serve = program.commands[0]!.action(() => {});
  program.parse(host.args, { from: 'user' });
  const { drain, ...flags } = serve.opts();
  return resolveSettings({ ...flags, drainMs: drain, env: { ...all('ConfigMap')[0].data, RISER_TOKEN: 'secret' } });
}

test("the pod's ports, probes and services are the host's", () => {
  const settings = settingsOfPod();
  expect(settings).toMatchObject({ strict: true, host: '0.0.0.0', publicHost: '0.0.0.0' });
  expect(host.ports).toEqual([
    { name: 'operator', containerPort: settings.port },
    { name: 'public', containerPort: settings.publicPort },
  ]);
  const { liveness, readiness } = ROUTES.direct;
  expect([host.startupProbe, host.livenessProbe, host.readinessProbe].map(({ httpGet }) => httpGet)).toEqual(
    [liveness, liveness, readiness].map(({ path }) => ({ path, port: 'operator' })),
  );
  expect(all('Service').map(({ spec }) => [spec.selector, spec.ports[0].targetPort])).toEqual([
    [metadata.labels, 'operator'],
    [metadata.labels, 'public'],
  ]);
  expect(all('PodDisruptionBudget')[0].spec.selector.matchLabels).toEqual(metadata.labels);
});

test('a pod has the time to stop that the docs ask for', () => {
  const [, rest] = /drain time and (\d+) s more before a kill/.exec(read('docs/operations.md').replaceAll('\n', ' '))!;
  const pause = host.lifecycle.preStop.exec.command[1];
  expect(pod.terminationGracePeriodSeconds).toBeGreaterThanOrEqual(
    Number(pause) + settingsOfPod().drainMs / 1000 + Number(rest),
  );
});

test('pods share a bucket and no volume, write only to their own, and hold no secret', () => {
  const { store, stateDir } = settingsOfPod();
  expect(bucketOf(store)).toBeDefined();
  expect(host.securityContext.readOnlyRootFilesystem).toBe(true);
  expect(host.volumeMounts.map(({ mountPath }: Json) => mountPath)).toEqual([stateDir, '/tmp']);
  expect(pod.volumes.map(({ emptyDir }: Json) => emptyDir)).toEqual([{}, {}]);
  expect(read('Dockerfile')).toContain(`USER ${pod.securityContext.runAsUser}:${pod.securityContext.runAsGroup}`);
  expect([all('Secret'), host.env]).toEqual([[], undefined]);
});
