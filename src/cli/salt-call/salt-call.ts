import { resolve } from 'node:path';
import { isMasterless } from '../../config/unused.js';
import { newJid } from '../../core/jid.js';
import { readArgument } from '../../languages/yaml/simple-argument.js';
import type { OwnCall } from '../../minion/caller.js';
import { RenderTimes } from '../../plugin/render-times.js';
import type { Host } from '../../runtime/local.js';
import type { FunctionResult } from '../../runtime/run-function.js';
import { Dict, dict, type Value } from '../../value/value.js';
import { type CliCommand, type CommonFlag, printError } from '../command/command.js';
import { ARGUMENT_FLAGS, allWords, wireArguments } from '../flags/arguments.js';
import { type CommandLine, type FlagTable, UsageError } from '../flags/flags.js';
import { printDocs } from '../output/docs.js';
import { OUTPUT_FLAGS, outputOverrides, Printer } from '../output/printer.js';
import { runAsConfiguredUser, runOnceAsUser } from '../run-as.js';
import { commandHost, loadSettings } from '../settings.js';

const FLAGS = {
  local: { summary: 'Use local roots, and never contact a master.' },
  master: { value: 'ADDRESS', summary: 'The master to use.' },
  id: { value: 'ID', summary: "This minion's ID." },
  'file-root': { value: 'DIR', summary: 'A folder of the base state tree. May be repeated.' },
  'pillar-root': { value: 'DIR', summary: 'A folder of the base pillar tree. May be repeated.' },
  cachedir: { value: 'DIR', summary: 'The cache folder.' },
  priv: { value: 'USER', summary: "The user to run as. The minion's files keep their owner." },
  timeout: { short: 't', value: 'SECONDS', summary: 'How long to wait for the master to answer a sign-in.' },
  'retcode-passthrough': { summary: "Exit with the function's own status instead of 1." },
  'no-return-event': { summary: 'Do not send the result to the master.' },
  metadata: { summary: 'Print the whole return, with its function and status.' },
  grains: { short: 'g', summary: 'Print the grains.' },
  doc: { short: 'd', aliases: ['documentation'], summary: 'Show the documentation of a function or module.' },
  ...ARGUMENT_FLAGS,
  ...OUTPUT_FLAGS,
  'skip-grains': { summary: 'Collect no grains.' },
  'refresh-grains-cache': { lacking: 'ignored', summary: 'Grains are never cached.' },
  'enable-profiling': { lacking: 'ignored', summary: 'Run the command with node --cpu-prof.' },
  'profiling-path': { value: 'DIR', lacking: 'ignored', summary: 'Run the command with node --cpu-prof.' },
  'set-metadata': { value: 'YAML', summary: 'Data to keep with the job on the master.' },
  return: { value: 'NAMES', summary: 'Returners that also get the result, with commas.' },
  'module-dirs': {
    short: 'm',
    value: 'DIR',
    summary: 'Also load modules from these folders, with commas. May be repeated.',
  },
  'states-dir': { value: 'DIR', summary: 'Also load state modules from this folder. May be repeated.' },
  'module-executors': { value: 'LIST', lacking: 'refused', summary: 'Executors are not supported.' },
  'executor-opts': { value: 'YAML', lacking: 'refused', summary: 'Executors are not supported.' },
  proxyid: { value: 'ID', lacking: 'refused', summary: 'Proxy minions are not supported.' },
  resources: { short: 'r', lacking: 'refused', summary: 'Resources are not supported.' },
} as const satisfies FlagTable;

type CallLine = CommandLine<keyof typeof FLAGS | CommonFlag>;

const UNAVAILABLE_STATUS = 255;

async function saltCall(line: CallLine, signal: AbortSignal): Promise<number> {
  const shortcut = line.oneOf(['grains', 'doc']);
  const [fun, ...words] = [...(shortcut ? [shortcut === 'doc' ? 'sys.doc' : 'grains.items'] : []), ...allWords(line)];
  if (fun === undefined) throw new UsageError('Give a function, as in: salt-call test.ping');
  const overrides = { ...outputOverrides(line), ...minionOverrides(line) };
  const { opts, log, warnings } = await loadSettings(line, {
    role: 'minion',
    program: 'salt-call',
    overrides,
    ownsLogFile: true,
  });
  await (line.has('priv') ? runOnceAsUser(opts) : runAsConfiguredUser(opts));
  for (const warning of warnings) log.warn(warning);
  for (const flag of isMasterless(opts.data) ? [] : (['file-root', 'pillar-root'] as const)) {
    if (line.has(flag)) printError(`--${flag} has no effect without --local: files and pillar come from the master.`);
  }
  const printer = await Printer.open(opts, line, log);
  const arg = await wireArguments(words, line);
  const renders = opts.get('output') === 'profile' ? new RenderTimes() : undefined;
  const host = commandHost('salt-call', { opts, log, signal, renders });
  const given = line.text('set-metadata');
  const call = { jid: newJid(), fun, arg, metadata: given === undefined ? undefined : await readArgument(given) };
  const returners = opts.get('return').length > 0 ? await import('../../builtin/returners/results.js') : undefined;
  // The config may name a returner that this very call is to sync.
  if (line.has('return')) await (await import('../../builtin/returners/table.js')).checkReturnerOption(host, 'return');
  const finish: OwnCall['finish'] = async (ended, ctx) => {
    if (!returners || ended.failure) return ended;
    const { value, retcode, success } = ended;
    const fields = dict({ return: value, retcode, success, fun, fun_args: [...arg], metadata: call.metadata });
    const isReturned = await returners.returnNow(dict({ jid: call.jid, ret: opts.get('return') }), fields, ctx);
    return { ...ended, retcode: retcode || Number(!isReturned) };
  };
  const result = await (isMasterless(opts.data) ? callLocally : callRemotely)(host, { ...call, finish });
  signal.throwIfAborted();
  const { value, retcode, outputter, failure } = result;
  if (failure) {
    printError(
      failure === 'error' ? `Error running '${fun}': ${String(value).replace(/^ERROR: /, '')}` : String(value),
    );
    return failure === 'unavailable' ? UNAVAILABLE_STATUS : 1;
  }
  if (shortcut === 'doc' && value instanceof Dict) await printDocs(value, printer);
  else if (line.has('metadata')) {
    await printer.print(
      dict({ local: dict({ jid: call.jid, return: value, retcode, id: opts.get('id'), fun, fun_args: words }) }),
    );
  } else
    await printer.print(dict({ local: value }), {
      outputter,
      failed: retcode !== 0,
      renders: renders && new Map([['local', renders]]),
    });
  // A status is one byte, and a failure must not wrap around to 0.
  const passesThrough = line.has('retcode-passthrough') || opts.data.get('retcode_passthrough') === true;
  return passesThrough ? retcode & 0xff || Number(retcode !== 0) : Number(retcode !== 0);
}

function minionOverrides(line: CallLine): Record<string, Value | undefined> {
  const roots = (folders: readonly string[]): Dict | undefined =>
    folders.length > 0 ? dict({ base: folders.map((folder) => resolve(folder)) }) : undefined;
  const moduleFolders = line.all('module-dirs').flatMap((folders) => folders.split(','));
  return {
    local: line.has('local') || undefined,
    master: line.text('master'),
    id: line.text('id'),
    file_roots: roots(line.all('file-root')),
    pillar_roots: roots(line.all('pillar-root')),
    cachedir: line.text('cachedir'),
    module_dirs: moduleFolders.length > 0 ? moduleFolders.map((folder) => resolve(folder)) : undefined,
    states_dirs: line.has('states-dir') ? line.all('states-dir').map((folder) => resolve(folder)) : undefined,
    skip_grains: line.has('skip-grains') || undefined,
    user: line.text('priv'),
    auth_timeout: line.number('timeout'),
    return: line.text('return'),
    no_return_event: line.has('no-return-event') || undefined,
  };
}

async function callLocally(host: Host, { jid, fun, arg, finish }: OwnCall): Promise<FunctionResult> {
  const [{ localContext }, { runFunction }] = await Promise.all([
    import('../../runtime/local.js'),
    import('../../runtime/run-function.js'),
  ]);
  const ctx = await localContext(host);
  const result = await runFunction(ctx.derive({ job: { ...ctx.job, jid, fun } }), fun, arg);
  return finish?.(result, ctx) ?? result;
}

async function callRemotely(host: Host, call: OwnCall): Promise<FunctionResult> {
  return (await import('../../minion/caller.js')).callThroughMaster(host, call);
}

export const saltCallCommand: CliCommand<keyof typeof FLAGS> = {
  name: 'salt-call',
  usage: '<function> [arguments]',
  summary: 'Run a function on this machine, with or without a master.',
  flags: FLAGS,
  words: ['function'],
  run: saltCall,
};
