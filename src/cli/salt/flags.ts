import type { CommonFlag } from '../command/command.js';
import { ARGUMENT_FLAGS } from '../flags/arguments.js';
import type { CommandLine, FlagTable } from '../flags/flags.js';
import { TARGET_FLAGS } from '../flags/target-flags.js';
import { EAUTH_FLAGS } from '../identity.js';
import { OUTPUT_FLAGS } from '../output/printer.js';

const NO_EXECUTORS = 'Executors are not supported.';

export const BATCH_FLAGS = {
  batch: {
    short: 'b',
    aliases: ['batch-size'],
    value: 'SIZE',
    summary: 'Run on this many minions at once: 3, or 10%.',
  },
  'batch-wait': { value: 'SECONDS', summary: "Leave a minion's place in the batch empty this long after it finishes." },
  'batch-safe-limit': { value: 'COUNT', summary: 'Run as a batch if the target has this many minions or more.' },
  'batch-safe-size': { value: 'SIZE', summary: 'The size of that batch. Default: 8.' },
  subset: { value: 'COUNT', summary: 'Run on this many of the minions, chosen at random.' },
  failhard: { summary: 'Start no further minion of a batch once one has failed.' },
} as const satisfies FlagTable;

export const SALT_FLAGS = {
  ...TARGET_FLAGS,
  ...BATCH_FLAGS,
  timeout: { short: 't', value: 'SECONDS', summary: 'How long to wait for a minion that is not running the job.' },
  async: { summary: 'Print the job ID and return at once.' },
  static: { short: 's', summary: 'Print all results together when the last has come.' },
  summary: { summary: 'End with counts of the minions that returned, failed and were silent.' },
  verbose: { short: 'v', summary: 'Show the job ID first, and name the minions in the summary.' },
  'show-jid': { summary: 'Show the job ID first.' },
  progress: { short: 'p', summary: 'Show a progress bar.' },
  live: { summary: "Show each state's result and each command's output as they happen." },
  'deliver-within': {
    value: 'DURATION',
    summary: 'Keep the job this long for offline minions, such as 90s, 30m, 2h or 1d.',
  },
  'hide-timeout': { summary: 'Leave out the minions that did not return.' },
  'preview-target': { summary: 'List the minions that the target matches, and run nothing.' },
  doc: { short: 'd', aliases: ['documentation'], summary: "Show the minions' documentation of a function or module." },
  metadata: { value: 'YAML', summary: 'Data to keep with the job.' },
  'args-separator': { value: 'WORD', summary: 'What separates the arguments of several functions. Default: a comma.' },
  'config-dump': { summary: 'Print the settings.' },
  ...ARGUMENT_FLAGS,
  ...OUTPUT_FLAGS,
  ...EAUTH_FLAGS,
  return: { value: 'NAMES', summary: 'Returners that also get each result, with commas.' },
  return_config: { value: 'NAME', summary: "The name of the returners' other settings on the minions." },
  return_kwargs: { value: 'YAML', summary: 'Settings for the returners.' },
  'module-executors': { value: 'LIST', lacking: 'refused', summary: NO_EXECUTORS },
  'executor-opts': { value: 'YAML', lacking: 'refused', summary: NO_EXECUTORS },
  'start-event': { summary: 'Have each minion fire salt/job/<jid>/start/<id> as it begins.' },
} as const satisfies FlagTable;

export type SaltLine = CommandLine<keyof typeof SALT_FLAGS | CommonFlag>;
