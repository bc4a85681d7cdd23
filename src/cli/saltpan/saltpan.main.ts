import { didYouMean } from '../../core/suggest.js';
import { type CommonFlag, runCommand } from '../command/command.js';
import { type CommandLine, type FlagTable, UsageError } from '../flags/flags.js';

const FLAGS = {
  back: { summary: 'With switch: go back to Salt.' },
  'dry-run': { summary: 'With switch: check, say what would change, and change nothing.' },
  timeout: { short: 't', value: 'SECONDS', summary: 'With switch: how long to wait for a healthy daemon.' },
  quorum: {
    value: 'PERCENT',
    summary: "With switch: the share of a master's minions that must come back. Default: 90.",
  },
  mend: {
    summary: "With switch: finish one that was interrupted, and keep its commands Saltpan's. systemd runs this.",
  },
  force: {
    summary:
      'With switch: go on despite blockers and state runs. With restore: set aside the config, keys and store that are in the way.',
  },
  'keep-config': { summary: 'With restore: leave the config as it is.' },
  'keep-store': { summary: 'With restore: leave the store as it is.' },
  'drop-waiting': { summary: 'With restore: leave out the jobs that waited for offline minions.' },
} as const satisfies FlagTable;

type OwnFlag = keyof typeof FLAGS;

interface Action {
  /** What the action's one argument is called in the help. */
  readonly argument: string;
  readonly summary: string;
  readonly flags: readonly OwnFlag[];
  readonly run: (line: CommandLine<OwnFlag | CommonFlag>, argument: string, signal: AbortSignal) => Promise<number>;
}

const ACTIONS: ReadonlyMap<string, Action> = new Map<string, Action>([
  [
    'switch',
    {
      argument: 'master|minion',
      summary: "Put Saltpan in the place of Salt's service and commands, and go back if it does not work.",
      flags: ['back', 'dry-run', 'timeout', 'quorum', 'mend', 'force'],
      run: async (...given) => (await import('./switch.js')).runSwitch(...given),
    },
  ],
  [
    'backup',
    {
      argument: 'FILE',
      summary: "Save the master's config, keys and store. It may be running.",
      flags: [],
      run: async (...given) => (await import('./backup.js')).backup(...given),
    },
  ],
  [
    'restore',
    {
      argument: 'FILE',
      summary: 'Put a backup in place, with the master stopped.',
      flags: ['force', 'keep-config', 'keep-store', 'drop-waiting'],
      run: async (...given) => (await import('./restore.js')).restore(...given),
    },
  ],
]);

function saltpan(line: CommandLine<OwnFlag | CommonFlag>, signal: AbortSignal): Promise<number> {
  const [name, argument, extra] = line.words;
  if (name === undefined) throw new UsageError(`Name an action: ${[...ACTIONS.keys()].join(', ')}.`);
  const action = ACTIONS.get(name);
  if (!action) throw new UsageError(`No such action: '${name}'.${didYouMean(name, [...ACTIONS.keys()])}`);
  if (argument === undefined) throw new UsageError(`The action is written '${name} ${action.argument}'.`);
  if (extra !== undefined) throw new UsageError(`Unexpected argument '${extra}'.`);
  const stray = (Object.keys(FLAGS) as OwnFlag[]).find((flag) => line.has(flag) && !action.flags.includes(flag));
  if (stray) throw new UsageError(`--${stray} does not go with ${name}.`);
  return action.run(line, argument, signal);
}

void runCommand({
  name: 'saltpan',
  usage: '<action> <argument>',
  summary: [...ACTIONS].map(([name, { argument, summary }]) => `${name} ${argument}: ${summary}`).join('\n'),
  flags: FLAGS,
  run: saltpan,
});
