// Which lane a group's next call takes.
//
// Hosts do not tell each other. Every host polls every lane, so it learns from the tasks that it takes where a group is
// and where a backlog is, and all come to the same choice. A wrong choice delays a call, and does nothing worse.
import { remember } from '../../common/memo.ts';

/** A group that has had no call on a lane for this long has left it. */
const IN_USE_MS = 10_000;
const HALF_LIFE_MS = 2000;

/** A task that has waited this long in Temporal shows a backlog, for as long again. */
const LONG_WAIT_MS = 1000;

/** More than any number of calls. */
const HEAVIEST = 1e9;

interface Use {
  /** The tasks that this host has taken and not yet answered. */
  held: number;
  /** The calls scheduled and taken, as of `seenAt`. Each counts half as much after `HALF_LIFE_MS`. */
  calls: number;
  seenAt: number;
}

/** What one host knows of who uses a lane. */
export class LaneUse {
  readonly #uses = new Map<string, Use>();
  readonly #isStoppedBy: (group: string) => boolean;
  #longWaitAt = -Infinity;

  /** `isStoppedBy` tells whether the host takes no tasks from the lane because that group has no room for more. */
  constructor(isStoppedBy: (group: string) => boolean) {
    this.#isStoppedBy = isStoppedBy;
  }

  noteScheduled(group: string, now: number): void {
    this.#note(group, now, 1, 0);
  }

  noteTaken(group: string, waitedMs: number, now: number): void {
    if (waitedMs >= LONG_WAIT_MS) this.#longWaitAt = now;
    this.#note(group, now, 1, 1);
  }

  noteAnswered(group: string, now: number): void {
    this.#note(group, now, 0, -1);
  }

  /** The groups that use the lane, the heaviest user first. */
  standing(now: number): Standing {
    const users: User[] = [];
    for (const [group, use] of this.#uses) {
      const isStopping = this.#isStoppedBy(group);
      if (use.held === 0 && !isStopping && now - use.seenAt > IN_USE_MS) this.#uses.delete(group);
      else users.push({ group, weight: (isStopping ? HEAVIEST : 0) + use.held + callsAt(use, now) });
    }
    users.sort((one, other) => other.weight - one.weight);
    return { users, hasBacklog: (users[0]?.weight ?? 0) >= HEAVIEST || now - this.#longWaitAt < LONG_WAIT_MS };
  }

  #note(group: string, now: number, calls: number, held: number): void {
    const use = remember(this.#uses, group, () => ({ held: 0, calls: 0, seenAt: now }));
    use.calls = callsAt(use, now) + calls;
    use.held += held;
    use.seenAt = now;
  }
}

interface User {
  readonly group: string;
  readonly weight: number;
}

interface Standing {
  readonly users: readonly User[];
  readonly hasBacklog: boolean;
}

function callsAt({ calls, seenAt }: Use, now: number): number {
  return calls / 2 ** (Math.max(now - seenAt, 0) / HALF_LIFE_MS);
}

/** The position of the lane for a call. `home` is where the group goes when nothing speaks against it. */
export function chooseLane(lanes: readonly LaneUse[], group: string, home: number, now: number): number {
  const { length } = lanes;
  const ranked = lanes.map((lane, position) => {
    const fromHome = (position + length - (home % length)) % length;
    return { position, order: orderOf(lane.standing(now), group, position, fromHome) };
  });
  ranked.sort((one, other) => one.order[0] - other.order[0] || one.order[1] - other.order[1]);
  return ranked[0]!.position;
}

/** The lowest comes first. A lane belongs to its heaviest user, so a burst stays on it and the others move away. */
function orderOf({ users, hasBacklog }: Standing, group: string, position: number, fromHome: number): [number, number] {
  const [first] = users;
  if (!first) return [3, fromHome];
  if (first.group === group && hasBacklog) return [0, -first.weight];
  // Hosts that began on two lanes at once both go on with the lower.
  if (first.group === group) return [users.length === 1 ? 1 : 2, position];
  return [hasBacklog ? 5 : 4, users.reduce((sum, user) => (user.group === group ? sum : sum + user.weight), 0)];
}
