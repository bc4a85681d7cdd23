import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { connectToMaster } from '../../client/connect.js';
import type { Opts } from '../../config/opts.js';
import { isExplained } from '../../core/errors.js';
import { familyOf } from '../../core/live-process.js';
import { runProgram } from '../../core/process.js';
import type { Context } from '../../plugin/context.js';
import { LIST_RUNS } from '../../protocol/operator/commands.js';
import { NEXT_PUBLIC_KEY } from '../../store/keys/master-key-name.js';
import { stateLock } from '../../tree/state/lock.js';
import { type SaltRun, SaltRuns } from '../../tree/state/salt-runs.js';
import { str } from '../../value/repr.js';
import { blockersOf } from '../check.js';
import { ourCommand } from './commands.js';
import { someOf } from './health.js';
import type { Installation } from './installation.js';
import { showUnit } from './systemd.js';

type Run = Pick<SaltRun, 'fun' | 'jid' | 'pid'>;

/** Returns what Saltpan's daemons would refuse, given the units' own arguments and variables. */
export async function configFaults({ main, daemons }: Installation, signal: AbortSignal): Promise<string[]> {
  for (const { unit, start } of daemons.filter((daemon) => daemon === main || daemon.unit.isActive)) {
    const argv = [...ourCommand(unit.name), ...start.arguments, '--check-config'];
    const env = { ...process.env, SALT_CONFIG_DIR: undefined, ...unit.environment };
    const { retcode, stdout } = await runProgram(argv, { env, cwd: '/', mergeStderr: true, signal });
    if (retcode !== 0) return [`${unit.name} would not start:`, ...stdout.toString().trimEnd().split('\n')];
  }
  return [];
}

/** Returns what would work worse under Saltpan. The operator may know better. */
export async function obstacles({ role, main }: Installation, ctx: Context): Promise<string[]> {
  const blockers = await blockersOf(role, ctx);
  const hasSyndic = role === 'master' && (await showUnit('salt-syndic')).isActive;
  return [
    ...(main.unit.isActive ? [] : [`salt-${role}.service is not running, so there may be nothing to go back to.`]),
    ...(hasSyndic ? ["salt-syndic.service is running, and works only beside Salt's master."] : []),
    ...blockers.map((one) => `${one.get('message')} (${[one.get('file'), one.get('line') ?? []].flat().join(':')})`),
  ];
}

/** Returns what would work worse under Salt. */
export function obstaclesToGoingBack({ role, opts }: Pick<Installation, 'role' | 'opts'>): string[] {
  if (role !== 'master' || !existsSync(join(opts.get('pki_dir'), NEXT_PUBLIC_KEY))) return [];
  return [
    "The master's key is being rotated, and minions that have moved would refuse Salt's old key. " +
      "First finish with 'salt-run master_key.retire'.",
  ];
}

/** Describes the state runs and orchestrations in progress, but for one that called this command. */
export async function runsUnderWay(
  { role, opts }: Pick<Installation, 'role' | 'opts'>,
  onMinions: ReadonlyMap<string, readonly number[]>,
): Promise<string[]> {
  const isOther = (pid: number): boolean => !familyOf(pid).includes(process.pid);
  const here = (role === 'master' ? await orchestrations(opts) : stateRuns(opts)).filter(({ pid }) => isOther(pid));
  const busy = [...onMinions].filter(([, pids]) => pids.some(isOther)).map(([id]) => id);
  return [
    ...here.map(({ fun, jid }) => `${fun} is running as job ${jid}.`),
    ...(busy.length > 0 ? [`States are being applied on ${someOf(busy)}.`] : []),
  ];
}

function stateRuns(opts: Opts): Run[] {
  const ours = stateLock(opts).tickets();
  return [...new SaltRuns(opts).running(), ...ours.map(({ holder }) => holder)];
}

async function orchestrations(opts: Opts): Promise<Run[]> {
  // Salt's master cannot be asked, and its runners leave files instead.
  const loads = await (await connectToMaster(opts)).ask(LIST_RUNS, {}).catch((error) => {
    if (!isExplained(error)) throw error;
    return [];
  });
  const ours = loads.map((load) => ({
    pid: Number(load.get('pid')),
    fun: str(load.get('fun') ?? ''),
    jid: str(load.get('jid') ?? ''),
  }));
  return [...new SaltRuns(opts).jobs(), ...ours].filter(({ fun }) => /^(?:runner\.)?state\.(?:orch|sls)/.test(fun));
}
