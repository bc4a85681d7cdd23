import { connectToMaster } from '../client/connect.js';
import type { Fleet } from '../plugin/fleet.js';
import { dict } from '../value/value.js';
import { INTERRUPTED_STATUS, printError, runCommand } from './command.js';
import { UsageError } from './flags.js';
import { outputOverrides, Printer } from './output/printer.js';
import { SALT_FLAGS, type SaltLine } from './salt/flags.js';
import { JobView } from './salt/job-view.js';
import { jobRequest } from './salt/request.js';
import { loadSettings } from './settings.js';
import { targetFrom } from './target-flags.js';

async function salt(line: SaltLine, signal: AbortSignal): Promise<number> {
  const { opts } = await loadSettings(line, { role: 'master', overrides: outputOverrides(line) });
  const printer = new Printer(opts, line);
  if (line.has('config-dump')) {
    await printer.print(opts.data, { outputter: 'yaml' });
    return 0;
  }
  if (line.has('preview-target')) return previewTarget(line, await connectToMaster(opts), printer);
  const request = await jobRequest(line, opts);
  const view = new JobView(request, line, printer);
  const fleet = await connectToMaster(opts);
  try {
    for await (const event of fleet.run(request, signal)) await view.take(event);
    signal.throwIfAborted();
  } catch (error) {
    await view.flush();
    if (view.jid !== undefined) printError(lookUpHint(view.jid, signal.aborted));
    if (signal.aborted) return INTERRUPTED_STATUS;
    throw error;
  }
  await view.flush();
  return view.finish();
}

async function previewTarget(line: SaltLine, fleet: Fleet, printer: Printer): Promise<number> {
  const [text] = line.words;
  if (text === undefined) throw new UsageError('--preview-target needs a target.');
  const { expression, type, delimiter } = targetFrom(line, text);
  await printer.print(await fleet.ask('minions.match', dict({ tgt: expression, tgt_type: type, delimiter })));
  return 0;
}

function lookUpHint(jid: string, interrupted: boolean): string {
  return [
    ...(interrupted ? ['', 'Exiting gracefully on Ctrl-c'] : []),
    `This job's jid is: ${jid}`,
    'The minions go on with it. To see their results later, run:',
    '',
    `salt-run jobs.lookup_jid ${jid}`,
  ].join('\n');
}

void runCommand({
  name: 'salt',
  usage: "'<target>' <function> [arguments]",
  summary: 'Run a function on the minions that match a target.',
  flags: SALT_FLAGS,
  run: salt,
});
