import type { FunctionTable } from '../../plugin/function.js';
import { changeFunctions } from './git/change.js';
import { configFunctions } from './git/config.js';
import { queryFunctions } from './git/query.js';

export const functions: FunctionTable = { ...queryFunctions, ...configFunctions, ...changeFunctions };
