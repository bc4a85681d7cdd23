import { existsSync, rmSync } from 'node:fs';
import type { Role } from '../../config/options/option.js';
import type { Opts } from '../../config/opts.js';
import { includedPath } from '../../config/saved.js';
import { SaltError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { isSystemdRunning } from '../../system/services/registry.js';
import { configFaults, obstacles, obstaclesToGoingBack, runsUnderWay } from './checks.js';
import { Commands, isSaltpans, originalOf, ourCommand } from './commands.js';
import { type Health, rollCall } from './health.js';
import { DAEMONS, findInstallation, type Installation } from './installation.js';
import { PYTHON_FILE } from './python.js';
import { type Expectation, type Progress, SwitchRecord } from './record.js';
import { type Product, Swap } from './swap.js';
import { showUnit, systemctl } from './systemd.js';
import { dropInPath, menderOf, removeUnitFiles } from './unit-files.js';

export interface SwitchRequest {
  readonly role: Role;
  readonly action: 'switch' | 'back' | 'mend';
  readonly dryRun: boolean;
  readonly force: boolean;
  readonly seconds: number;
  readonly percent: number;
  readonly configFolder: string | undefined;
  readonly say: (line: string) => void;
  /** Returns the context in which the config and the trees are searched for blockers. */
  readonly contextOf: (opts: Opts) => Promise<Context>;
}

/** Moves one role between Salt and Saltpan. Whatever keeps it from ending where it was asked to is a SaltError. */
export class Switch {
  readonly #record: SwitchRecord;
  readonly #commands: Commands;
  readonly #daemon: string;

  constructor(
    private readonly request: SwitchRequest,
    private readonly signal: AbortSignal,
  ) {
    this.#record = new SwitchRecord(request.role);
    this.#commands = new Commands(request.role);
    this.#daemon = `salt-${request.role}`;
  }

  get isSaltInPlace(): boolean {
    return this.#record.read() === undefined;
  }

  async run(): Promise<void> {
    const { action, dryRun, say } = this.request;
    if (process.geteuid?.() !== 0) throw new SaltError('Only root can switch a service. Use sudo.');
    if (!isSystemdRunning())
      throw new SaltError('systemd is not running here. docs/moving.md shows how to do without.');
    const work = (): Promise<void> => {
      const progress = this.#record.read();
      if (action === 'mend') return this.#mend(progress);
      return action === 'back' ? this.#back(progress) : this.#forward(progress);
    };
    if (dryRun) return work();
    if (action !== 'mend' && this.#record.lock.tickets().length > 0) say('Waiting for another switch to end.');
    await this.#record.lock.hold({}, this.signal, work);
  }

  async #forward(progress: Progress | undefined): Promise<void> {
    const { dryRun, say, seconds, percent, contextOf } = this.request;
    const found = await this.#find();
    if (progress?.phase === 'switched' && existsSync(dropInPath(this.#daemon))) {
      if (!dryRun) await this.#commands.take();
      if (!found.main.unit.isActive)
        throw new SaltError(`${this.#daemon} is already switched, but is not running. Start it, or add --back.`);
      return say(`${this.#daemon} already runs Saltpan.`);
    }
    if (!progress && isSaltpans(found.program))
      return say(`${this.#daemon} already runs Saltpan, as its unit names ${found.program}.`);
    const faults = await configFaults(found, this.signal);
    if (faults.length > 0) throw refusal(faults);
    const isInterrupted = progress && progress.phase !== 'switched';
    const expected = isInterrupted
      ? { ...progress, seconds, percent }
      : await this.#check(found, [found.salt], await obstacles(found, await contextOf(found.opts)));
    const swap = this.#swap(found, expected);
    if (!dryRun) {
      // A full disk stops the switch here, and not half way.
      await this.#record.write({ ...expected, phase: 'switching' });
      return this.#toSaltpan(swap, expected);
    }
    for (const path of Object.keys(swap.filesFor('Saltpan'))) say(`Would write ${path}`);
    for (const { unit, start } of found.daemons) say(`Would run ${unit.name} as: ${start.with(ourCommand(unit.name))}`);
    say(`Would make these Saltpan's: ${this.#commands.paths().join(' ')}`);
    say('The checks passed. Nothing was changed.');
  }

  async #back(progress: Progress | undefined): Promise<void> {
    const { dryRun, force, say, seconds, percent } = this.request;
    if (!progress) return say(`${this.#daemon} was not switched, so there is nothing to undo.`);
    const found = (await showUnit(this.#daemon)).loadState === 'not-found' ? undefined : await this.#find();
    if (!found || !existsSync(originalOf(found.program)) || isSaltpans(found.program)) return this.#withoutSalt(found);
    const isWhole = progress.phase === 'switched';
    const expected = isWhole
      ? await this.#check(found, ourCommand('salt'), obstaclesToGoingBack(found))
      : { ...progress, seconds, percent };
    if (dryRun) return say(`Would put Salt's commands back, and start ${found.program}. Nothing was changed.`);
    const swap = this.#swap(found, expected);
    const wasHealthy = isWhole && !(await swap.look('Saltpan', this.signal)).complaint;
    this.signal.throwIfAborted();
    await this.#record.write({ ...expected, phase: 'returning' });
    const health = await swap.start('Salt', this.signal);
    if (isHealthy(health) || force || !wasHealthy) return this.#stayOnSalt(health);
    // A machine that could be reached must not be lost.
    say(`${this.#failure('Salt', health)}\nGoing back to Saltpan.`);
    await this.#toSaltpan(swap, expected, new AbortController().signal);
    throw new SaltError("Salt's daemon did not work, so Saltpan's stays. To use Salt's anyway, add --force.");
  }

  async #mend(progress: Progress | undefined): Promise<void> {
    if (!progress) return;
    if (progress.phase === 'switched') return this.#commands.take();
    this.request.say('Finishing a switch that was interrupted.');
    const swap = this.#swap(await this.#find(), progress);
    if (progress.phase === 'switching') return this.#toSaltpan(swap, progress);
    const health = await swap.start('Salt', this.signal);
    this.signal.throwIfAborted();
    await this.#stayOnSalt(health);
  }

  /** Refuses a switch that has problems or would cut into a state run. The result is what must work afterwards. */
  async #check(found: Installation, salt: readonly string[], problems: readonly string[]): Promise<Expectation> {
    const { role, action, force, seconds, percent, say } = this.request;
    const isServing = role === 'master' && found.main.unit.isActive;
    const called = isServing ? await rollCall(found.opts, salt, this.signal) : undefined;
    const answers = called instanceof Map ? called : new Map<string, number[]>();
    if (called === answers) say(`Minions that answer now: ${answers.size}.`);
    // With no minions to wait for, any config would pass. A master that is out of order may always go back, though.
    const unasked = typeof called === 'string' && action !== 'back' ? [`${called}.`] : [];
    const all = [...problems, ...unasked, ...(await runsUnderWay(found, answers))];
    if (all.length > 0 && !force) throw refusal(all, 'To switch anyway, add --force.');
    for (const problem of all) say(`Going on despite this: ${problem}`);
    const running = found.daemons.filter(({ unit }) => unit.isActive).map(({ unit }) => unit.name);
    return { seconds, percent, minions: [...answers.keys()], running };
  }

  async #toSaltpan(swap: Swap, expected: Expectation, signal = this.signal): Promise<void> {
    const { action, say } = this.request;
    const health = await swap.start('Saltpan', signal);
    // The mender is stopped only when the machine shuts down, and starts again with it.
    if (action === 'mend') signal.throwIfAborted();
    if (isHealthy(health)) {
      await this.#record.write({ ...expected, minions: [], phase: 'switched' });
      await this.#commands.take();
      return say(this.#success('Saltpan', health));
    }
    say(`${this.#failure('Saltpan', health)}\nGoing back to Salt.`);
    await this.#stayOnSalt(await swap.start('Salt', new AbortController().signal));
    throw new SaltError('The switch failed, and was undone.');
  }

  async #stayOnSalt(health: Health): Promise<void> {
    await this.#clear();
    if (!isHealthy(health)) throw new SaltError(`Salt is back in place. ${this.#failure('Salt', health)}`);
    this.request.say(this.#success('Salt', health));
    for (const path of this.#commands.installed())
      this.request.say(`Saltpan is installed at ${path}, and stays there.`);
  }

  /** Once Salt is gone, what the switch wrote can only be cleared away. */
  async #withoutSalt(found: Installation | undefined): Promise<void> {
    const { dryRun, force, say } = this.request;
    if (!force && !(found && isSaltpans(found.program)))
      throw refusal([`Salt's ${this.#daemon} is no longer installed.`], 'To remove the switch anyway, add --force.');
    if (dryRun) return say('Would remove the files of the switch, and restart nothing.');
    this.#commands.giveBack();
    if (found) rmSync(includedPath(found.opts, PYTHON_FILE), { force: true });
    await this.#clear();
    say("Salt is no longer installed. The switch's files are removed, and nothing was restarted.");
  }

  async #clear(): Promise<void> {
    const { role } = this.request;
    // It is not loaded if the switch could not write it.
    await systemctl(['stop', `${menderOf(role)}.path`]).catch(() => {});
    removeUnitFiles(role, DAEMONS[role]);
    await systemctl(['daemon-reload']);
    this.#record.remove();
  }

  #find(): Promise<Installation> {
    return findInstallation(this.request.role, this.request.configFolder);
  }

  #swap(found: Installation, expected: Expectation): Swap {
    return new Swap(found, this.#record, expected, this.request.action === 'mend');
  }

  #success(product: Product, { complaint }: Health): string {
    const shown = this.request.role === 'master' ? 'serves its minions' : 'has signed in';
    return `${this.#daemon} now runs ${product}, and ${shown}.${complaint ? ` But ${complaint}.` : ''}`;
  }

  #failure(product: Product, { complaint }: Health): string {
    return `${product}'s ${this.request.role} is not healthy: ${complaint}`;
  }
}

function isHealthy({ complaint, isEnough }: Health): boolean {
  return complaint === undefined || isEnough === true;
}

function refusal(problems: readonly string[], ...advice: string[]): SaltError {
  return new SaltError(['Nothing was changed.', ...problems.map((line) => `  ${line}`), ...advice].join('\n'));
}
