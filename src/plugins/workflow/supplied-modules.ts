/** The sandbox has one copy of each, which every plugin's workflow code shares. */
export const SUPPLIED_MODULES = ['riser-host/workflow', '@temporalio/workflow', '@temporalio/common'] as const;
