let due: (() => void)[] = [];

/** Runs a task once the stack is empty. The tasks of one turn share a microtask, where promises would take two each. */
export function soon(task: () => void): void {
  if (due.push(task) === 1) queueMicrotask(runDue);
}

function runDue(): void {
  const tasks = due;
  due = [];
  for (const task of tasks) task();
}
