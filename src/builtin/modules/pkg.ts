import type { FunctionTable } from '../../plugin/function.js';
import { changeFunctions } from './pkg/change.js';
import { databaseFunctions, offerFunctions } from './pkg/query.js';
import { repoFunctions } from './pkg/repos.js';

export const functions: FunctionTable = {
  ...databaseFunctions,
  ...offerFunctions,
  ...changeFunctions,
  ...repoFunctions,
};
