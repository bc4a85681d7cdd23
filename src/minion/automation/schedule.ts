import { withReloadedEntries } from '../../config/live.js';
import { ArgumentError } from '../../core/errors.js';
import { mappingOf } from '../../plugin/perform.js';
import type { ScheduledJob } from '../../schedule/entry.js';
import { readSavedSchedule, saveSchedule } from '../../schedule/saved.js';
import { Scheduler } from '../../schedule/scheduler.js';
import { equal } from '../../value/compare.js';
import { textField } from '../../value/shape.js';
import { Dict, dict, type Value } from '../../value/value.js';
import type { AutomationParts } from './automation.js';

/** The schedule of a running minion: the config's jobs over those of pillar, as `schedule.*` has changed them. */
export class MinionSchedule {
  readonly #scheduler: Scheduler;
  #own: Dict;
  #configured: Dict;
  #fromPillar = new Dict();
  /** These are the jobs as pillar last gave them. Changes to them last until pillar gives others. */
  #pillarGave = new Dict();
  #lastChange: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly parts: AutomationParts,
    private readonly mayRun: () => boolean,
  ) {
    const { host, dispatcher } = parts;
    this.#configured = host.opts.get('schedule');
    this.#own = new Dict(this.#configured);
    this.#scheduler = new Scheduler({
      log: host.log,
      run: (job) => this.#run(job),
      running: (name) => dispatcher.runner.running.list().filter((job) => job.get('schedule') === name).length,
    });
  }

  adoptPillar(): void {
    const { pillar } = this.parts.source();
    // Pillar that failed to render says nothing of what the schedule should be.
    const given = pillar.has('_errors') ? this.#pillarGave : mappingOf(pillar.get('schedule'));
    if (!equal(given, this.#pillarGave)) [this.#pillarGave, this.#fromPillar] = [given, new Dict(given)];
    this.#apply();
  }

  /** Takes the jobs that a reloaded config has added, changed or removed. */
  adoptConfig(): Promise<void> {
    return this.#inTurn(async () => {
      const configured = this.parts.host.opts.get('schedule');
      this.#own = withReloadedEntries(this.#own, this.#configured, configured);
      this.#configured = configured;
    });
  }

  answer(question: string, body: Dict): Promise<Value> {
    return this.#inTurn(() => this.#answer(question, body));
  }

  close(): void {
    this.#scheduler.close();
  }

  /** Makes one change at a time, so that the file holds the last. */
  #inTurn<T>(change: () => Promise<T>): Promise<T> {
    const done = this.#lastChange.then(change);
    this.#lastChange = done.catch(() => {});
    return done;
  }

  async #answer(question: string, body: Dict): Promise<Value> {
    const { opts } = this.parts.host;
    const name = textField(body, 'name') ?? '';
    if (question === 'schedule.list') return dict({ opts: this.#own, pillar: this.#fromPillar });
    if (question === 'schedule.run') return this.#scheduler.runNow(name);
    if (question === 'schedule.times') return dict({ ...this.#scheduler.timesOf(name) });
    if (question === 'schedule.set') await this.#set(name, body.get('entry') ?? null, body.get('persist') === true);
    else if (question === 'schedule.save') await saveSchedule(opts, this.#own);
    else if (question !== 'schedule.reload')
      throw new ArgumentError(`salt-minion does not know '${question}'. Restart it.`);
    else {
      this.#own = (await readSavedSchedule(opts)) ?? this.#own;
      this.#fromPillar = new Dict(this.#pillarGave);
    }
    this.#apply();
    return null;
  }

  /** An entry of None deletes the job. A change that cannot be saved is not made. */
  async #set(name: string, entry: Value, persist: boolean): Promise<void> {
    const inPillar = !this.#own.has(name) && this.#fromPillar.has(name) && name !== 'enabled';
    const changed = inPillar ? this.#fromPillar : new Dict(this.#own);
    if (entry === null) changed.delete(name);
    else changed.set(name, entry);
    if (inPillar) return;
    if (persist) await saveSchedule(this.parts.host.opts, changed);
    this.#own = changed;
  }

  #apply(): void {
    const { source, dispatcher } = this.parts;
    const whens = new Dict(mappingOf(dispatcher.grains.get('whens'))).update(mappingOf(source().pillar.get('whens')));
    if (this.mayRun()) this.#scheduler.configure(new Dict(this.#fromPillar).update(this.#own), whens);
  }

  #run({ name, fun, arg, returnsJob, metadata, returners }: ScheduledJob): Promise<void> {
    const { dispatcher, source, host } = this.parts;
    host.log.info(`Running the scheduled job '${name}': ${fun}`);
    const fields = dict({ schedule: name, metadata }).update(returners);
    return dispatcher.runOwn({ fun, arg, reported: returnsJob, fields }, source());
  }
}
