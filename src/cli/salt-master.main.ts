import { runCommand } from './command.js';
import { daemonCommand } from './daemon.js';

void runCommand(
  daemonCommand({
    name: 'salt-master',
    role: 'master',
    summary: 'Serve minions their jobs, files and pillar, and keep their results.',
    serve: async (...args) => (await import('../master/master.js')).runMaster(...args),
  }),
);
