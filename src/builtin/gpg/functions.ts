import type { FunctionTable } from '../../plugin/function.js';
import { keychainFunctions } from './keychain.js';
import { keyserverFunctions } from './keyservers.js';
import { messageFunctions } from './messages.js';

export const functions: FunctionTable = { ...keychainFunctions, ...keyserverFunctions, ...messageFunctions };
