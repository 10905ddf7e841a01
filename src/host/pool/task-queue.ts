import type { Task } from './task.ts';

/** Tasks that wait for a thread, oldest first. Taking one from the front moves none of the others. */
export class TaskQueue {
  #tasks: Task[] = [];
  #front = 0;
  /** The size of their inputs together. */
  bytes = 0;

  get length(): number {
    return this.#tasks.length - this.#front;
  }

  get first(): Task | undefined {
    return this.#tasks[this.#front];
  }

  get tasks(): Task[] {
    return this.#tasks.slice(this.#front);
  }

  push(task: Task): void {
    this.#tasks.push(task);
    this.bytes += task.job.input.length;
  }

  shift(): void {
    this.bytes -= this.first?.job.input.length ?? 0;
    this.#front += 1;
    if (this.#front * 2 < this.#tasks.length) return;
    this.#tasks = this.#tasks.slice(this.#front);
    this.#front = 0;
  }

  /** Puts tasks that came back from a thread at the front, since they are the oldest. */
  restore(tasks: readonly Task[]): void {
    if (tasks.length > 0) this.#replace([...tasks, ...this.#tasks.slice(this.#front)]);
  }

  /** Takes out, and gives, the tasks that match. */
  remove(matches: (task: Task) => boolean): Task[] {
    const waiting = this.#tasks.slice(this.#front);
    const removed = waiting.filter(matches);
    if (removed.length > 0) this.#replace(waiting.filter((task) => !matches(task)));
    return removed;
  }

  #replace(tasks: Task[]): void {
    this.#tasks = tasks;
    this.#front = 0;
    this.bytes = tasks.reduce((total, { job }) => total + job.input.length, 0);
  }
}
