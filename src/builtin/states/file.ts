import type { StateTable } from '../../plugin/state.js';
import { managed } from './file/managed.js';

export const states: StateTable = { managed };
