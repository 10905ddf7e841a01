// A label names one run of a step, such as `outer[2].inner`. Without the items' positions it is the step's path.
import type { NestedStep } from './plan.ts';

export function pathOf({ within, name }: NestedStep): string {
  return [...within.map((outer) => outer.name), name].join('.');
}

export function pathIn(label: string): string {
  return label.replaceAll(/\[\d+\]/g, '');
}
