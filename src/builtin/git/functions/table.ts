import type { FunctionTable } from '../../../plugin/function.js';
import { changeFunctions } from './change.js';
import { configFunctions } from './config.js';
import { queryFunctions } from './query.js';

export const functions: FunctionTable = { ...queryFunctions, ...configFunctions, ...changeFunctions };
