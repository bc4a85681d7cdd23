import type { FunctionTable } from '../../../plugin/function.js';
import { changeFunctions } from './change.js';
import { queryFunctions } from './query.js';
import { repoFunctions } from './repos.js';

export const functions: FunctionTable = {
  ...queryFunctions,
  ...changeFunctions,
  ...repoFunctions,
};
