import { connect, type NetConnectOpts, type Socket } from 'node:net';
import { dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Opts } from '../../config/opts.js';
import { isExplained } from '../../core/errors.js';
import { runProgram } from '../../core/process.js';
import { mappingOf } from '../../plugin/perform.js';
import { askDaemon } from '../../protocol/events/daemon.js';
import { encodeEvent, eventSocketPaths, lengthOf } from '../../protocol/events/framing.js';
import { parseJson } from '../../value/json.js';
import { str } from '../../value/repr.js';
import { dict, type Value } from '../../value/value.js';
import type { Expectation } from './record.js';

const ANSWER_MS = 1000;
/** The command has timeouts of its own. This is for one that hangs. */
const ROLL_CALL_MS = 300_000;
const MOST_NAMED = 10;

/** What one look at a daemon showed. With `isEnough`, a complaint is no reason to go back once the time is up. */
export interface Health {
  readonly complaint?: string;
  readonly isEnough?: boolean;
}

export async function ourMinionHealth(opts: Opts, signal: AbortSignal): Promise<Health> {
  const signedIn = await askDaemon(opts, 'signedIn', undefined, signal).catch((error) => {
    if (!isExplained(error)) throw error;
  });
  return signedIn === true ? {} : { complaint: 'it has not signed in to its master' };
}

/** Salt's minion obeys no event until it has signed in and has its pillar. Asking for its schedule changes nothing. */
export async function saltMinionHealth(opts: Opts, signal: AbortSignal): Promise<Health> {
  const { pub, pull } = eventSocketPaths(opts.get('sock_dir'), opts.get('id'));
  const question = encodeEvent({ tag: 'manage_schedule', data: dict({ func: 'list', where: 'opts' }) });
  const listener = await open({ path: pub });
  const answered = new AbortController();
  listener?.on('data', (chunk: Buffer) => chunk.includes('minion_schedule_list_complete') && answered.abort());
  try {
    // Only the later releases of each series read a length first.
    for (const message of listener ? [Buffer.concat([lengthOf(question), question]), question] : []) {
      (await open({ path: pull }))?.end(message);
      await sleep(ANSWER_MS, undefined, { signal: AbortSignal.any([signal, answered.signal]) }).catch(() => {});
      if (answered.signal.aborted) return {};
    }
    return { complaint: 'it has not signed in to its master' };
  } finally {
    listener?.destroy();
  }
}

/** `salt` is the master's own command, as neither product's can drive the other's master. */
export async function masterHealth(
  opts: Opts,
  salt: readonly string[],
  expected: Expectation,
  signal: AbortSignal,
): Promise<Health> {
  const port = opts.get('ret_port');
  const socket = await open({ host: opts.get('interface'), port });
  socket?.destroy();
  if (!socket) return { complaint: `nothing listens on port ${port}` };
  if (expected.minions.length === 0) return {};
  const answers = await rollCall(opts, salt, signal);
  return typeof answers === 'string' ? { complaint: answers } : judgeAnswers(expected, answers);
}

export function judgeAnswers({ minions, percent }: Expectation, answers: ReadonlyMap<string, unknown>): Health {
  const missing = minions.filter((id) => !answers.has(id));
  if (missing.length === 0) return {};
  return {
    complaint: `${missing.length} of ${minions.length} minions have not come back: ${someOf(missing)}`,
    isEnough: (minions.length - missing.length) * 100 >= minions.length * percent,
  };
}

export function someOf(names: readonly string[]): string {
  const more = names.length - MOST_NAMED;
  return names.slice(0, MOST_NAMED).join(', ') + (more > 0 ? ` and ${more} more` : '');
}

/**
 * Returns the minions that answer, each with the process IDs of its state runs, or else why the master cannot be asked.
 * A job is also what makes Salt's minions sign in again after their master has restarted.
 */
export async function rollCall(
  opts: Opts,
  salt: readonly string[],
  signal: AbortSignal,
): Promise<Map<string, number[]> | string> {
  const flags = ['-c', dirname(opts.get('conf_file')), '--static', '--out=json', '--out-indent=-1'];
  const argv = [...salt, ...flags, '*', 'saltutil.is_running', 'state.*'];
  const { stdout, stderr } = await runProgram(argv, { signal, timeoutMs: ROLL_CALL_MS });
  const [json, said] = [/^\{.*\}$/m.exec(stdout.toString())?.[0], `${stderr}${stdout}`.trim()];
  if (json === undefined && !said.includes('No minions matched'))
    return `${salt.at(-1)} cannot use the master (${said.split('\n').at(-1) || 'it printed nothing'})`;
  const answers = mappingOf(parseJson(json ?? '{}'));
  const pidOf = (run: Value): number => Number(mappingOf(run).get('pid'));
  return new Map([...answers].flatMap(([id, runs]) => (Array.isArray(runs) ? [[str(id), runs.map(pidOf)]] : [])));
}

function open(address: NetConnectOpts): Promise<Socket | undefined> {
  return new Promise((resolve) => {
    const socket = connect(address, () => resolve(socket)).on('error', () => resolve(undefined));
  });
}
