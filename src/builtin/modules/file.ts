import type { FunctionTable } from '../../plugin/function.js';
import { changeFunctions } from './file/change.js';
import { editFunctions } from './file/edit.js';
import { manageFunctions } from './file/manage.js';
import { queryFunctions } from './file/query.js';
import { specialFunctions } from './file/special.js';
import { verifyFunctions } from './file/verify.js';

export const functions: FunctionTable = {
  ...queryFunctions,
  ...changeFunctions,
  ...editFunctions,
  ...verifyFunctions,
  ...manageFunctions,
  ...specialFunctions,
};
