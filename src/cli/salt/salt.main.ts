import { loggedFleet } from '../../client/logged-fleet.js';
import type { Fleet, JobRequest } from '../../plugin/fleet.js';
import { MATCH_MINIONS } from '../../protocol/operator/commands.js';
import { INTERRUPTED_STATUS, runCommand } from '../command/command.js';
import { UsageError } from '../flags/flags.js';
import { targetFrom } from '../flags/target-flags.js';
import { withFleet } from '../identity.js';
import { outputOverrides, Printer } from '../output/printer.js';
import { loadSettings } from '../settings.js';
import { BATCH_FLAGS, SALT_FLAGS, type SaltLine } from './flags.js';
import { JobView } from './job-view.js';
import { jobRequest } from './request.js';

async function salt(line: SaltLine, signal: AbortSignal): Promise<number> {
  const { opts, log } = await loadSettings(line, {
    role: 'master',
    program: 'client',
    overrides: outputOverrides(line),
  });
  const printer = await Printer.open(opts, line, log);
  if (line.has('config-dump')) {
    await printer.print(opts.data, { outputter: 'yaml' });
    return 0;
  }
  if (line.has('preview-target')) return withFleet(line, opts, signal, (fleet) => previewTarget(line, fleet, printer));
  const request = await jobRequest(line, opts);
  const view = await viewFor(request, line, printer);
  return withFleet(line, opts, signal, (fleet) => show(view, loggedFleet(fleet, log), signal));
}

async function show(view: JobView, fleet: Fleet, signal: AbortSignal): Promise<number> {
  try {
    await view.follow(fleet, signal);
    signal.throwIfAborted();
  } catch (error) {
    await view.flush();
    view.leave(signal.aborted);
    if (signal.aborted) return INTERRUPTED_STATUS;
    throw error;
  }
  await view.flush();
  return view.finish();
}

async function previewTarget(line: SaltLine, fleet: Fleet, printer: Printer): Promise<number> {
  const [text] = line.words;
  if (text === undefined) throw new UsageError('--preview-target needs a target.');
  await printer.print([...(await fleet.ask(MATCH_MINIONS, targetFrom(line, text)))]);
  return 0;
}

async function viewFor(request: JobRequest, line: SaltLine, printer: Printer): Promise<JobView> {
  const batched = Object.keys(BATCH_FLAGS).some((flag) => line.has(flag as keyof typeof BATCH_FLAGS));
  return new (batched ? (await import('./batch-view.js')).BatchView : JobView)(request, line, printer);
}

void runCommand({
  name: 'salt',
  usage: "'<target>' <function> [arguments]",
  summary: 'Run a function on the minions that match a target.',
  flags: SALT_FLAGS,
  words: ['minion', 'function'],
  run: salt,
});
