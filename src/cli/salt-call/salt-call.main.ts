import { runCommand } from '../command/command.js';
import { saltCallCommand } from './salt-call.js';

void runCommand(saltCallCommand);
