import { connectToMaster } from '../client/connect.js';
import type { Opts } from '../config/opts.js';
import { newJid } from '../core/jid.js';
import type { Fleet } from '../plugin/fleet.js';
import { runnerContext } from '../runtime/local.js';
import { runFunction } from '../runtime/run-function.js';
import { Dict, dict } from '../value/value.js';
import { ARGUMENT_FLAGS, allWords, wireArguments } from './arguments.js';
import { type CommonFlag, printError, runCommand } from './command.js';
import type { CommandLine, FlagTable } from './flags.js';
import { printDocs } from './output/docs.js';
import { OUTPUT_FLAGS, outputOverrides, Printer } from './output/printer.js';
import { loadSettings } from './settings.js';

const NO_EAUTH = 'External authentication is not supported.';

const FLAGS = {
  timeout: { short: 't', value: 'SECONDS', summary: 'How long to wait for minions.' },
  doc: { short: 'd', aliases: ['documentation'], summary: 'Show the documentation of the runners, or of one.' },
  quiet: { summary: 'Print no result.' },
  ...ARGUMENT_FLAGS,
  ...OUTPUT_FLAGS,
  async: { lacking: 'refused', summary: 'Run the command in the background instead.' },
  jid: { value: 'JID', lacking: 'refused', summary: 'The master chooses job IDs.' },
  'skip-grains': { lacking: 'ignored', summary: 'Grains are quick to load.' },
  auth: { short: 'a', aliases: ['eauth', 'external-auth'], value: 'NAME', lacking: 'refused', summary: NO_EAUTH },
  'make-token': { short: 'T', lacking: 'refused', summary: NO_EAUTH },
  username: { value: 'NAME', lacking: 'refused', summary: NO_EAUTH },
  password: { value: 'TEXT', lacking: 'refused', summary: NO_EAUTH },
} as const satisfies FlagTable;

async function saltRun(line: CommandLine<keyof typeof FLAGS | CommonFlag>, signal: AbortSignal): Promise<number> {
  const overrides = { ...outputOverrides(line), timeout: line.number('timeout') };
  const { opts, log } = await loadSettings(line, { role: 'master', overrides });
  const printer = new Printer(opts, line);
  const [fun, ...words] = allWords(line);
  const base = await runnerContext({ opts: opts.with(dict({ __cli: 'salt-run' })), log, signal });
  if (fun === undefined || line.has('doc')) {
    const docs = await base.call('sys.runner_doc', fun === undefined ? [] : [fun]);
    if (docs instanceof Dict && docs.size > 0) await printDocs(docs, printer);
    else await base.catalog.runners.get(fun ?? '');
    return 0;
  }
  const ctx = base.derive({ fleet: connectedOnDemand(opts), job: { ...base.job, jid: newJid(), fun } });
  const { value, retcode, outputter, failure } = await runFunction(
    ctx,
    fun,
    await wireArguments(words, line),
    ctx.catalog.runners,
  );
  signal.throwIfAborted();
  if (failure) printError(String(value));
  else if (!line.has('quiet')) await printer.print(value, { outputter, failed: retcode !== 0 });
  return Number(retcode !== 0);
}

/** Runners that only read files work while the master is down. */
function connectedOnDemand(opts: Opts): Fleet {
  let connection: Promise<Fleet> | undefined;
  const connected = (): Promise<Fleet> => {
    connection ??= connectToMaster(opts);
    return connection;
  };
  return {
    run: async function* (request, signal): ReturnType<Fleet['run']> {
      yield* (await connected()).run(request, signal);
    },
    ask: async (command, body) => (await connected()).ask(command, body),
  };
}

void runCommand({
  name: 'salt-run',
  usage: '<runner> [arguments]',
  summary: 'Run a function on the master, such as jobs.lookup_jid or manage.up.',
  flags: FLAGS,
  run: saltRun,
});
