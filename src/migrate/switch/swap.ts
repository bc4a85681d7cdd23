import { rmSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { includedPath } from '../../config/saved.js';
import { isExplained, messageOf } from '../../core/errors.js';
import { isAlive } from '../../core/live-process.js';
import { Commands, ourCommand } from './commands.js';
import { type Health, masterHealth, ourMinionHealth, saltMinionHealth } from './health.js';
import type { Installation } from './installation.js';
import { PYTHON_FILE } from './python.js';
import type { Expectation, SwitchRecord } from './record.js';
import { spareJobs } from './spare-jobs.js';
import { lastWords, showUnit, systemctl } from './systemd.js';
import { dropIn, dropInPath, menderFiles, menderOf, writeFiles } from './unit-files.js';

const POLL_MS = 250;
/** Salt is slow to start, and its minion drops the result of a job that ends before it is ready. */
const SALT_SECONDS = 120;

export type Product = 'Salt' | 'Saltpan';

/** Puts either product's daemons in place. Each step can be taken again after an interruption at any point. */
export class Swap {
  readonly #commands: Commands;

  constructor(
    private readonly found: Installation,
    private readonly record: SwitchRecord,
    private readonly expected: Expectation,
    /** The mender must not restart itself. */
    private readonly isMender: boolean,
  ) {
    this.#commands = new Commands(found.role);
  }

  /** Returns the text of each file that makes the units start the product. */
  filesFor(product: Product): Record<string, string> {
    const { role, daemons, opts, python } = this.found;
    const isOurs = product === 'Saltpan';
    const dropIns = daemons.map(({ unit, start }) => [
      dropInPath(unit.name),
      dropIn(unit.name, role, isOurs ? start : undefined),
    ]);
    const setting = `# Salt's Python, which fills Saltpan's gaps.\npython_executable: ${JSON.stringify(python)}\n`;
    return {
      ...menderFiles(role, this.#commands.paths()),
      ...(isOurs && python ? { [includedPath(opts, PYTHON_FILE)]: setting } : {}),
      ...Object.fromEntries(dropIns),
    };
  }

  /** Starts the product, and waits for it to be healthy. A complaint ends with what the daemon last wrote. */
  async start(product: Product, signal: AbortSignal): Promise<Health> {
    const since = Date.now();
    const health = await this.#restart(product)
      .then((pid) => this.#awaitHealth(product, pid, signal))
      .catch((error): Health => {
        if (signal.aborted) return { complaint: 'the switch was interrupted' };
        if (!isExplained(error)) throw error;
        return { complaint: messageOf(error).replace(/\.$/, '') };
      });
    if (!health.complaint || health.isEnough) return health;
    const said = await Promise.all(this.found.daemons.map(({ unit }) => lastWords(unit.name, since).catch(() => [])));
    return { complaint: [`${health.complaint}.`, ...said.flat()].join('\n  ') };
  }

  look(product: Product, signal: AbortSignal): Promise<Health> {
    const { role, opts, salt } = this.found;
    const isOurs = product === 'Saltpan';
    if (role === 'master') return masterHealth(opts, isOurs ? ourCommand('salt') : [salt], this.expected, signal);
    return (isOurs ? ourMinionHealth : saltMinionHealth)(opts, signal);
  }

  /** Returns the ID of the new daemon's process. It takes no signal, so that what runs is what the files say. */
  async #restart(product: Product): Promise<number> {
    const { role, main, daemons, opts } = this.found;
    await this.record.write({ ...this.expected, phase: product === 'Salt' ? 'returning' : 'switching' });
    if (product === 'Salt') {
      this.#commands.giveBack();
      rmSync(includedPath(opts, PYTHON_FILE), { force: true });
    }
    await writeFiles(this.filesFor(product));
    await systemctl(['daemon-reload']);
    // It waits for the lock, and so takes over if this process is killed.
    if (!this.isMender) await systemctl(['restart', `${menderOf(role)}.service`]);
    const { name } = main.unit;
    // A daemon that kept failing has used up the starts that systemd allows it. A unit that is not in memory has not.
    await systemctl(['reset-failed', ...daemons.map(({ unit }) => unit.name)]).catch(() => {});
    if (role === 'minion') spareJobs(opts, (await showUnit(name)).pid);
    await systemctl(['restart', name]);
    for (const { unit } of daemons.slice(1)) {
      if (this.expected.running.includes(unit.name)) await systemctl(['restart', unit.name]);
    }
    return (await showUnit(name)).pid;
  }

  async #awaitHealth(product: Product, pid: number, signal: AbortSignal): Promise<Health> {
    const { role, opts } = this.found;
    const wanted = Math.max(this.expected.seconds, product === 'Salt' ? SALT_SECONDS : 0);
    const seconds = wanted + (role === 'minion' ? opts.get('random_startup_delay') : 0);
    for (const deadline = performance.now() + seconds * 1000; ; await sleep(POLL_MS, undefined, { signal })) {
      const health = await this.look(product, signal);
      if (!isAlive(pid)) return { complaint: 'it stopped' };
      if (!health.complaint) return health;
      if (performance.now() > deadline) return { ...health, complaint: `after ${seconds} s, ${health.complaint}` };
    }
  }
}
