import type { Opts } from '../../config/opts.js';
import { type CommonFlag, printError, runCommand } from '../command/command.js';
import { type CommandLine, UsageError } from '../flags/flags.js';
import { loadSettings } from '../settings.js';
import { daemonCommand } from './daemon.js';
import { claimPidFile } from './pid-file.js';
import { SoleDaemon } from './sole-daemon.js';

async function sqliteFolder(opts: Opts): Promise<string> {
  return (await import('../../store/sqlite/open.js')).sqliteFolder(opts.get('cachedir'));
}

async function copyToPostgres(line: CommandLine<CommonFlag>, signal: AbortSignal): Promise<number> {
  if (line.words.length > 0) throw new UsageError("--copy-to-postgres takes no argument: it reads 'store_url'.");
  const { opts, log } = await loadSettings(line, { role: 'master', program: 'daemon' });
  // A running master would go on changing its store.
  const releasePidFile = claimPidFile(opts, log, 'salt-master');
  await (await import('../run-as.js')).runOnceAsUser(opts);
  const { copyToCluster } = await import('../../master/cluster/copy.js');
  const { report, conflicts } = await new SoleDaemon(opts, log, await sqliteFolder(opts))
    .run(signal, (stop) => copyToCluster(opts, stop))
    .finally(releasePidFile);
  process.stdout.write(`${report.join('\n')}\n`);
  for (const id of conflicts) printError(`The key of ${id} was left out: PostgreSQL has another, or in another state.`);
  return conflicts.length > 0 ? 1 : 0;
}

function saltMaster(): Promise<void> {
  const daemon = daemonCommand({
    name: 'salt-master',
    role: 'master',
    summary: 'Serve minions their jobs, files and pillar, and keep their results.',
    ownFolder: (opts) => (opts.get('store_url') ? undefined : sqliteFolder(opts)),
    checks: async () => (await import('../../master/start-checks.js')).MASTER_CHECKS,
    serve: async (...args) => (await import('../../master/master.js')).runMaster(...args),
  });
  return runCommand({
    ...daemon,
    flags: {
      ...daemon.flags,
      'copy-to-postgres': { summary: "Copy this master's keys and SQLite store to store_url, and exit." },
    },
    run: (line, signal) => (line.has('copy-to-postgres') ? copyToPostgres(line, signal) : daemon.run(line, signal)),
  });
}

void saltMaster();
