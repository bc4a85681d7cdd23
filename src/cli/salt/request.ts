import type { Opts } from '../../config/opts.js';
import { secondsIn } from '../../core/duration.js';
import { readArgument } from '../../languages/yaml/simple-argument.js';
import type { JobRequest } from '../../plugin/fleet.js';
import { Dict, dict } from '../../value/value.js';
import { allWords, wireArguments } from '../flags/arguments.js';
import { UsageError } from '../flags/flags.js';
import { targetFrom } from '../flags/target-flags.js';
import type { SaltLine } from './flags.js';

/** Returns the job that a `salt` command line asks for. */
export async function jobRequest(line: SaltLine, opts: Opts): Promise<JobRequest> {
  const [target, fun, ...words] = wordsOf(line);
  if (target === undefined || fun === undefined)
    throw new UsageError("Give a target and a function, as in: salt '*' test.ping");
  line.oneOf(['async', 'live']);
  const timeout = line.number('timeout') ?? opts.get('timeout');
  if (timeout < 0) throw new UsageError('--timeout cannot be negative.');
  const [within, metadata] = [line.text('deliver-within'), line.text('metadata')];
  const settings = line.has('return_kwargs') ? await readArgument(line.text('return_kwargs') ?? '') : undefined;
  if (settings !== undefined && !(settings instanceof Dict)) throw new UsageError('--return_kwargs must be a mapping.');
  return {
    target: targetFrom(line, target),
    ...(fun.includes(',')
      ? await severalFunctions(fun.split(','), words, line)
      : { fun, arg: await wireArguments(words, line) }),
    timeout,
    detach: line.has('async'),
    live: line.has('live'),
    profile: opts.get('output') === 'profile' || undefined,
    deliverWithin: within === undefined ? undefined : keptSeconds(within),
    extra: dict({
      metadata: metadata === undefined ? undefined : await readArgument(metadata),
      ret: line.text('return'),
      ret_config: line.text('return_config'),
      ret_kwargs: settings,
      start_event: line.has('start-event') || undefined,
    }),
  };
}

/** `--doc` takes an optional target and an optional name. */
function wordsOf(line: SaltLine): readonly string[] {
  const words = allWords(line);
  if (!line.has('doc')) return words;
  return words.length < 2 ? ['*', 'sys.doc', ...words] : words.toSpliced(1, 0, 'sys.doc');
}

async function severalFunctions(
  funs: string[],
  words: readonly string[],
  line: SaltLine,
): Promise<Pick<JobRequest, 'fun' | 'arg'>> {
  const separator = line.text('args-separator') ?? ',';
  const groups: string[][] = [[]];
  for (const word of words) {
    for (const [at, part] of word.split(separator).entries()) {
      if (at > 0) groups.push([]);
      if (part !== '') groups.at(-1)?.push(part);
    }
  }
  if (groups.length > funs.length) {
    throw new UsageError(
      `There are ${funs.length} functions but ${groups.length} groups of arguments. See --args-separator.`,
    );
  }
  return { fun: funs, arg: await Promise.all(funs.map((_, at) => wireArguments(groups[at] ?? [], line))) };
}

function keptSeconds(duration: string): number {
  const seconds = secondsIn(duration);
  if (seconds > 0) return seconds;
  throw new UsageError(`--deliver-within takes a duration such as 90s, 30m, 2h or 1d, not '${duration}'.`);
}
