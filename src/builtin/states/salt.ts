import type { StateTable } from '../../plugin/state.js';
import { masterStates } from './salt/on-master.js';
import { minionStates } from './salt/on-minions.js';
import { waitForEvent } from './salt/wait.js';

/** The steps of an orchestration. */
export const states: StateTable = { ...minionStates, ...masterStates, wait_for_event: waitForEvent };
