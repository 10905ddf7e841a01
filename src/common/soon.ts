let due: (() => void)[] = [];
let time: number | undefined;

/** Runs a task once the stack is empty. The tasks of one turn share a microtask, where promises would take two each. */
export function soon(task: () => void): void {
  if (due.push(task) === 1) queueMicrotask(runDue);
}

/** `Date.now()`, read once for all that happens before the stack is empty. */
export function timeOfTurn(): number {
  if (time === undefined) soon(forgetTime);
  return (time ??= Date.now());
}

function forgetTime(): void {
  time = undefined;
}

function runDue(): void {
  const tasks = due;
  due = [];
  for (const task of tasks) task();
}
