import { runCommand } from './command.js';
import { saltCallCommand } from './salt-call.js';

void runCommand(saltCallCommand);
