// Riser's own workflows. Histories name them, so none may be renamed or removed.
export * from '../../backplane/hook-workflow.ts';
export * from '../../flows/events/workflow.ts';
export * from '../../flows/leases/workflow.ts';
export * from '../../flows/lines/workflow.ts';
export * from '../../flows/runs/recorded/workflows.ts';
export { RiserCall } from '../../host/durable/call-workflow.ts';
export * from '../../host/limits/workflow.ts';
