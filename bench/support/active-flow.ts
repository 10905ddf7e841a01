import { stringify } from 'yaml';
import type { Project } from './project.ts';
import { post, type RiserOptions, type Server, startRiser } from './server.ts';
import type { RealTemporal } from './temporal.ts';

export interface FlowServer extends Server {
  service: string;
  /** Of the flow's first trigger. */
  address: string;
}

/** A host on which one flow, `main`, is active. */
export async function startActiveFlow(
  project: Project,
  temporal: RealTemporal,
  flow: object,
  options: RiserOptions,
): Promise<FlowServer> {
  project.write('flows/main.yaml', stringify(flow));
  const queue = temporal.newQueue();
  const riser = await startRiser(project, { ...options, queue });
  const stop = async (): Promise<void> => {
    await riser[Symbol.asyncDispose]();
    await temporal.client.workflow.getHandle(`${queue.name}/flows`).terminate();
  };
  const { status, text } = await post(`${riser.url}/v1/flows/activate`, '');
  if (status === 200) {
    const address = JSON.parse(text).flows[0].triggers[0].url;
    return { ...riser, service: queue.name, address, [Symbol.asyncDispose]: stop };
  }
  await stop();
  throw new Error(`The flow was not activated: ${text}`);
}
