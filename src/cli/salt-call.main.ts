import { runCommand } from './command.js';
import { saltCallCommand } from './salt-call.js';

await runCommand(saltCallCommand);
