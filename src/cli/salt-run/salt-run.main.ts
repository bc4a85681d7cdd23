import { localActor } from '../../client/audit.js';
import { loggedFleet } from '../../client/logged-fleet.js';
import { runRecorded } from '../../client/recorded.js';
import { escapeControls } from '../../core/text.js';
import type { Context } from '../../plugin/context.js';
import type { MasterCall } from '../../plugin/fleet.js';
import { RenderTimes } from '../../plugin/render-times.js';
import { runnerContext } from '../../runtime/local.js';
import { runMasterCall } from '../../runtime/run-function.js';
import { Dict, dict } from '../../value/value.js';
import { type CommonFlag, printError, runCommand } from '../command/command.js';
import { ARGUMENT_FLAGS, allWords, wireArguments } from '../flags/arguments.js';
import type { CommandLine, FlagTable } from '../flags/flags.js';
import { EAUTH_FLAGS, withFleet } from '../identity.js';
import { printDocs } from '../output/docs.js';
import { OUTPUT_FLAGS, outputOverrides, Printer } from '../output/printer.js';
import { commandHost, loadSettings } from '../settings.js';

const FLAGS = {
  timeout: { short: 't', value: 'SECONDS', summary: 'How long to wait for minions.' },
  doc: { short: 'd', aliases: ['documentation'], summary: 'Show the documentation of the runners, or of one.' },
  quiet: { summary: 'Print no result.' },
  ...ARGUMENT_FLAGS,
  ...OUTPUT_FLAGS,
  async: { summary: 'Have the master run it, and print the job ID at once.' },
  jid: { value: 'JID', lacking: 'refused', summary: 'The master chooses job IDs.' },
  'skip-grains': { lacking: 'ignored', summary: 'Grains are quick to load.' },
  ...EAUTH_FLAGS,
} as const satisfies FlagTable;

async function saltRun(line: CommandLine<keyof typeof FLAGS | CommonFlag>, signal: AbortSignal): Promise<number> {
  const overrides = { ...outputOverrides(line), timeout: line.number('timeout') };
  const [fun, ...words] = allWords(line);
  const { opts, log } = await loadSettings(line, {
    role: 'master',
    program: 'salt-run',
    overrides,
    despiteFaults: fun === 'migrate.check',
  });
  const printer = await Printer.open(opts, line, log);
  const renders = opts.get('output') === 'profile' ? new RenderTimes() : undefined;
  const openContext = async (): Promise<Context> => {
    // Runners load code from the master's cache and write there, so root runs them as the master's user.
    if (process.geteuid?.() === 0 && opts.get('user') && fun !== 'migrate.check') {
      await (await import('../run-as.js')).runAsConfiguredUser(opts);
    }
    return runnerContext(commandHost('salt-run', { opts, log, signal, renders }));
  };
  if (fun === undefined || line.has('doc')) {
    const base = await openContext();
    const docs = await base.call('sys.runner_doc', fun === undefined ? [] : [fun]);
    if (docs instanceof Dict && docs.size > 0) await printDocs(docs, printer);
    else await base.catalog.runners.get(fun ?? '');
    return 0;
  }
  const call: MasterCall = { client: 'runner', fun, arg: await wireArguments(words, line) };
  return withFleet(line, opts, signal, async (client, via) => {
    const fleet = loggedFleet(client, log);
    const { user } = await localActor();
    const base = await openContext();
    if (line.has('async')) {
      await base.catalog.runners.get(fun);
      const jid = await fleet.start(call);
      // Scripts take the job ID from these words of Salt's.
      log.warn(`Running in asynchronous mode. This execution is running under tag salt/run/${jid}`);
      if (!line.has('quiet')) await printer.print(dict({ tag: `salt/run/${jid}`, jid }));
      return 0;
    }
    const { value, retcode, outputter, threw } =
      via === 'external_auth'
        ? await fleet.call(call, signal)
        : await runRecorded(base.derive({ fleet, job: { ...base.job, user, print } }), call, (ctx) =>
            runMasterCall(ctx, call),
          );
    // An interrupted orchestration still shows how far it got.
    if (!threw && !line.has('quiet') && outputter !== 'quiet')
      await printer.print(value, {
        outputter,
        failed: retcode !== 0,
        renders: renders && new Map([[opts.get('id'), renders]]),
      });
    signal.throwIfAborted();
    if (threw) printError(String(value));
    return Number(retcode !== 0);
  });
}

function print(line: string): Promise<boolean> {
  return new Promise((resolve) => process.stdout.write(`${escapeControls(line)}\n`, (error) => resolve(!error)));
}

void runCommand({
  name: 'salt-run',
  usage: '<runner> [arguments]',
  summary: 'Run a function on the master, such as jobs.lookup_jid or manage.up.',
  flags: FLAGS,
  words: ['runner'],
  run: saltRun,
});
