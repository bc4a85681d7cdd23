import type { StateTable } from '../../plugin/state.js';
import { masterStates } from './on-master.js';
import { minionStates } from './on-minions.js';
import { waitForEvent } from './wait.js';

/** The steps of an orchestration. */
export const states: StateTable = { ...minionStates, ...masterStates, wait_for_event: waitForEvent };
