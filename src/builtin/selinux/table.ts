import type { FunctionTable } from '../../plugin/function.js';
import type { StateTable } from '../../plugin/state.js';
import { booleanFunctions, booleanStates } from './booleans.js';
import { fileContextFunctions, fileContextStates } from './file-contexts.js';
import { modeFunctions, modeStates } from './mode.js';
import { moduleFunctions, moduleStates } from './policy-modules.js';
import { portFunctions, portStates } from './ports.js';

export const functions: FunctionTable = {
  ...modeFunctions,
  ...booleanFunctions,
  ...moduleFunctions,
  ...fileContextFunctions,
  ...portFunctions,
};

export const states: StateTable = {
  ...modeStates,
  ...booleanStates,
  ...moduleStates,
  ...fileContextStates,
  ...portStates,
};
