// A Temporal that is starved of CPU for a second marks a task as started and never sends it. So tests, and all that they
// start, run at a lower priority than the suite's server.
import { constants, getPriority, setPriority } from 'node:os';

setPriority(Math.max(getPriority(), constants.priority.PRIORITY_BELOW_NORMAL));
