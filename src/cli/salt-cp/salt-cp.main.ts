import { describeClones } from '../../client/clones.js';
import { connectToMaster } from '../../client/connect.js';
import { loggedFleet } from '../../client/logged-fleet.js';
import { type CommonFlag, printError, runCommand } from '../command/command.js';
import { type CommandLine, type FlagTable, UsageError } from '../flags/flags.js';
import { TARGET_FLAGS, targetFrom } from '../flags/target-flags.js';
import { OUTPUT_FLAGS, outputOverrides, Printer } from '../output/printer.js';
import { NO_MATCH_STATUS } from '../salt/job-view.js';
import { loadSettings } from '../settings.js';
import { listEntries, readTexts } from './sources.js';
import { Transfer } from './transfer.js';

const FLAGS = {
  ...TARGET_FLAGS,
  // Here -C means chunked.
  compound: { summary: TARGET_FLAGS.compound.summary },
  chunked: { short: 'C', summary: 'Copy in pieces: for folders, binary and large files, and to keep modes.' },
  'no-compression': { short: 'n', summary: 'Do not compress the pieces.' },
  timeout: { short: 't', value: 'SECONDS', summary: 'How long to wait for a minion that is not running the job.' },
  ...OUTPUT_FLAGS,
} as const satisfies FlagTable;

async function saltCp(line: CommandLine<keyof typeof FLAGS | CommonFlag>, signal: AbortSignal): Promise<number> {
  const [target, ...sources] = line.words;
  const destination = sources.pop();
  if (target === undefined || !destination || sources.length === 0) {
    throw new UsageError("Give a target, a source and a destination, as in: salt-cp '*' motd /etc/motd");
  }
  const overrides = { ...outputOverrides(line), timeout: line.number('timeout') };
  const { opts, log } = await loadSettings(line, { role: 'master', program: 'client', overrides });
  const printer = await Printer.open(opts, line, log);
  const fleet = await connectToMaster(opts, { signal });
  const transfer = new Transfer(loggedFleet(fleet, log), targetFrom(line, target), opts.get('timeout'), signal);
  try {
    if (line.has('chunked')) {
      const pieces = { bytes: opts.get('salt_cp_chunk_size'), compressed: !line.has('no-compression') };
      await transfer.sendInPieces(listEntries(sources, destination), pieces);
    } else {
      // With a final slash, a minion refuses to write several files one over the other.
      await transfer.sendTexts(readTexts(sources), sources.length > 1 ? destination.replace(/\/*$/, '/') : destination);
    }
  } finally {
    for (const [id, machines] of transfer.clones) printError(`WARNING: ${describeClones(id, machines)}`);
    if (transfer.results.size > 0) await printer.print(transfer.results, { failed: transfer.failed });
  }
  if (transfer.results.size === 0) {
    printError('No minions matched the target. Nothing was copied.');
    return NO_MATCH_STATUS;
  }
  if (transfer.failed) printError('ERROR: Not every file reached every minion');
  return Number(transfer.failed);
}

void runCommand({
  name: 'salt-cp',
  usage: "'<target>' <source>... <destination>",
  summary: 'Copy files from this machine to the minions that match a target.',
  flags: FLAGS,
  words: ['minion'],
  run: saltCp,
});
