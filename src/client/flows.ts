import type { FlowChange, FlowCommand, FlowListing, RunPath } from '../resources/flows.ts';
import type { Connection } from './connection.ts';

/** A host's flows. */
export class FlowsClient {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  async list(): Promise<FlowListing[]> {
    return (await this.#connection.json<{ flows: FlowListing[] }>('GET', '/v1/flows')).flows;
  }

  /** With no names it applies to every flow. Gives those that it applied to, as they then stand. */
  async command(command: FlowCommand, flows: readonly string[] = []): Promise<FlowListing[]> {
    return (await this.change(command, flows)).flows;
  }

  /** The same, with what has stopped and what is off. `prune` lets `resync` stop the flows whose files are gone. */
  change(command: FlowCommand, flows: readonly string[] = [], options: { prune?: boolean } = {}): Promise<FlowChange> {
    return this.#connection.json('POST', `/v1/flows/${command}`, { body: JSON.stringify({ flows, ...options }) });
  }

  /** The steps of a flow's run, and what became of each. */
  path(id: string): Promise<RunPath> {
    return this.#connection.json('GET', `/v1/flow-runs/${encodeURIComponent(id)}`);
  }

  /** Runs one trigger with an event, given as JSON text, and gives a `FiredRun` as JSON text, with every digit kept. */
  fire(flow: string, trigger: string, event: string): Promise<string> {
    const path = `/v1/flows/${encodeURIComponent(flow)}/triggers/${encodeURIComponent(trigger)}/fire`;
    return this.#connection.text('POST', path, { body: event });
  }
}
