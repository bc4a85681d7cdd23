import { IdleShrinker } from '../../core/idle-shrink.js';
import { runCommand } from '../command/command.js';
import { daemonCommand } from './daemon.js';

void runCommand(
  daemonCommand({
    name: 'salt-minion',
    role: 'minion',
    summary: 'Connect to a master and run the jobs that it sends.',
    ownFolder: (opts) => opts.get('cachedir'),
    checks: async () => (await import('../../minion/start-checks.js')).MINION_CHECKS,
    serve: async (config, log, signal, ready) =>
      (await import('../../minion/minion.js')).runMinion(config, log, signal, () => {
        ready();
        new IdleShrinker().afterStart();
      }),
  }),
);
