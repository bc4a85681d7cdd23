import type { FunctionTable } from '../../../plugin/function.js';
import { changeFunctions } from './change.js';
import { editFunctions } from './edit.js';
import { manageFunctions } from './manage.js';
import { queryFunctions } from './query.js';
import { specialFunctions } from './special.js';
import { verifyFunctions } from './verify.js';

export const functions: FunctionTable = {
  ...queryFunctions,
  ...changeFunctions,
  ...editFunctions,
  ...verifyFunctions,
  ...manageFunctions,
  ...specialFunctions,
};
