// The handlers of a plugin that has only workflows.
export const activities = {};
