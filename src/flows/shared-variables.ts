// The variables by which a plan reads another flow's baked values. A bake copies them among its own frozen values, so a
// host runs such a plan as any other.
import { type Block, namesIn, needsOf } from './plan.ts';

const SHARED = /^_flows_((?:[A-Za-z\d]|_[\da-f]{2})+)__(.+)$/;

/** For an infra step, or for a trigger, whose variable then holds `{ input }`. It is a name in CEL. */
export function sharedVariable(flow: string, step: string): string {
  return `_flows_${flow.replaceAll(/[^A-Za-z\d]/g, (sign) => `_${sign.charCodeAt(0).toString(16)}`)}__${step}`;
}

/** The reverse of `sharedVariable`. Undefined for any other variable. */
export function sharedIn(variable: string): { flow: string; step: string } | undefined {
  const [, flow, step] = SHARED.exec(variable) ?? [];
  if (flow === undefined) return undefined;
  return {
    flow: flow.replaceAll(/_(..)/g, (_match, code: string) => String.fromCharCode(parseInt(code, 16))),
    step: step!,
  };
}

export function sharedReadsOf({ steps, result }: Block): string[] {
  return [...new Set([...steps.flatMap(needsOf), ...namesIn(result)])].filter((name) => sharedIn(name));
}
