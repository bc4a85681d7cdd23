import type { FunctionTable } from '../../../plugin/function.js';
import { changeFunctions } from './change.js';
import { databaseFunctions, offerFunctions } from './query.js';
import { repoFunctions } from './repos.js';

export const functions: FunctionTable = {
  ...databaseFunctions,
  ...offerFunctions,
  ...changeFunctions,
  ...repoFunctions,
};
