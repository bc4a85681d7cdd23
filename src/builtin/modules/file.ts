import type { FunctionTable } from '../../plugin/function.js';
import { changeFunctions } from './file/change.js';
import { queryFunctions } from './file/query.js';
import { verifyFunctions } from './file/verify.js';

export const functions: FunctionTable = { ...queryFunctions, ...changeFunctions, ...verifyFunctions };
