import { setTimeout as sleep } from 'node:timers/promises';
import { withReloadedEntries } from '../../config/live.js';
import { ArgumentError, messageOf } from '../../core/errors.js';
import { mappingOf } from '../../plugin/perform.js';
import { combinedSetting } from '../../plugin/settings.js';
import { type BusEvent, EventBus } from '../../protocol/events/bus.js';
import { framingSettings } from '../../protocol/events/readers.js';
import { serveEventSockets } from '../../protocol/events/sockets.js';
import type { Host } from '../../runtime/local.js';
import type { PluginHost } from '../../tree/extensions/supervised/supervisor.js';
import { str } from '../../value/repr.js';
import { numberField, textField } from '../../value/shape.js';
import { Dict, dict, truthy, type Value } from '../../value/value.js';
import type { Dispatcher, JobSource } from '../jobs/dispatcher.js';
import type { Beacons } from './beacons.js';
import type { MinionSchedule } from './schedule.js';

const SALT_REQUEST = '__master_req_channel_payload/';
const READER_BYTES = 4 * 1024 * 1024;
/** An engine keeps the `__pillar__` that it starts with, but must run without a master too. */
const ENGINES_WAIT_MS = 10_000;

export interface AutomationParts {
  readonly host: Host;
  readonly plugins: PluginHost;
  readonly dispatcher: Dispatcher;
  /** Returns the master whose pillar came last, which gets the events and results. */
  readonly source: () => JobSource;
}

/** The minion's own bus, and what it does of its own accord. The scheduler and beacons load only when configured. */
export class Automation {
  readonly #bus: EventBus;
  readonly #parts: AutomationParts;
  /** These are the config's beacons, as `beacons.*` has changed them. */
  #ownBeacons: Dict;
  #configuredBeacons: Dict;
  #source: JobSource;
  #pillarBeacons: Value = null;
  #connected = false;
  #schedule: Promise<MinionSchedule> | undefined;
  #beacons: Promise<Beacons> | undefined;
  #engines: Promise<void> | undefined;
  readonly #hasPillar = new AbortController();
  readonly #closing = new AbortController();
  #closeSockets: (() => Promise<void>) | undefined;

  constructor(
    host: Host,
    plugins: PluginHost,
    dispatcher: Dispatcher,
    private readonly sources: readonly JobSource[],
  ) {
    this.#source = sources[0] as JobSource;
    this.#configuredBeacons = host.opts.get('beacons');
    this.#ownBeacons = new Dict(this.#configuredBeacons);
    this.#parts = { host, plugins, dispatcher, source: () => this.#source };
    this.#bus = new EventBus(host.log);
    this.#bus.subscribe((event) => this.#inBackground(`The event '${event.tag}'`, this.#obey(event)));
  }

  get source(): JobSource {
    return this.#source;
  }

  /** A minion whose sockets cannot be made still serves its master. */
  async open(): Promise<void> {
    const { opts, log, signal } = this.#parts.host;
    try {
      this.#closeSockets = await serveEventSockets(this.#bus, {
        ...framingSettings(opts),
        log,
        sockDir: opts.get('sock_dir'),
        minionId: opts.get('id'),
        maxEventBytes: opts.get('max_event_size'),
        readerBytes: READER_BYTES,
        onSlowReader: () => log.warn('A reader of the event bus fell behind and was dropped.'),
        answer: (question, body) => {
          const source = this.sources.find(({ channel }) => channel.master.name === body.get('master'));
          return this.answer(question, body, source ?? this.#source, signal);
        },
      });
    } catch (error) {
      log.warn(`There is no event bus, so salt-call and job processes cannot reach this daemon: ${messageOf(error)}`);
    }
    if (truthy(opts.get('engines'))) await this.#startEngines();
    this.#inBackground('Starting the schedule and beacons', this.#configure());
  }

  /** The daemon calls this for each pillar that arrives. */
  onPillar(source: JobSource): void {
    if (!this.#connected) this.#runStartupStates(source);
    [this.#source, this.#connected] = [source, true];
    this.#hasPillar.abort();
    this.#inBackground('Updating the schedule and beacons', this.#configure());
  }

  /** The daemon calls this when a reload has changed its config. */
  async onReload(): Promise<void> {
    const beacons = this.#parts.host.opts.get('beacons');
    this.#ownBeacons = withReloadedEntries(this.#ownBeacons, this.#configuredBeacons, beacons);
    this.#configuredBeacons = beacons;
    await (await this.#schedule)?.adoptConfig();
    await this.#configure();
  }

  /** Fires an event on this minion's bus and, if it has a master, on that one's. */
  announce(tag: string, data: Dict): void {
    this.#bus.fire(tag, new Dict(data));
    this.#bus.fire('fire_master', dict({ events: [dict({ tag, data })] }));
  }

  /** Answers a job's question, whether the job runs in the daemon or asks over the event socket. */
  async answer(question: string, body: Dict, source: JobSource, signal: AbortSignal): Promise<Value> {
    const { host, dispatcher } = this.#parts;
    const jid = textField(body, 'jid') ?? '';
    if (question.startsWith('schedule.')) return (await this.#loadSchedule()).answer(question, body);
    switch (question) {
      case 'beacons.list':
        return this.#ownBeacons;
      case 'beacons.set':
        return this.#setBeacon(textField(body, 'name') ?? '', body.get('config') ?? null);
      case 'signalJob':
        return dispatcher.runner.signal(jid, numberField(body, 'signal') ?? 0) ?? null;
      case 'signedIn':
        return this.#connected;
      case 'sendingResult':
        return dispatcher.outbox.hasLarge(jid);
      case 'fire':
        this.#bus.fire(textField(body, 'tag') ?? '', mappingOf(body.get('data')));
        break;
      case 'refreshGrains':
        await dispatcher.refreshGrains();
        break;
      case 'refreshPillar':
        // The next daemon fetches pillar anyway, so a job need not fail because this one is stopping.
        if (this.#connected)
          await source.refreshPillar(signal).catch((error) => host.signal.aborted || Promise.reject(error));
        break;
      case 'setEnvironment':
        setEnvironment(mappingOf(body.get('changes')));
        break;
      case 'stateRunWaits':
        dispatcher.runner.exemptFromLimit(jid);
        break;
      default:
        throw new ArgumentError(`salt-minion does not know '${question}'. Restart it.`);
    }
    return null;
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await this.#closeSockets?.();
    (await this.#schedule)?.close();
    await Promise.all([(await this.#beacons)?.close(), this.#engines]);
  }

  async #startEngines(): Promise<void> {
    const { plugins } = this.#parts;
    const { configuredEngines, enginesService } = await import('../../tree/extensions/supervised/engines.js');
    const serve = enginesService(configuredEngines(plugins), plugins);
    const { signal } = this.#closing;
    this.#engines = sleep(ENGINES_WAIT_MS, undefined, { signal: AbortSignal.any([signal, this.#hasPillar.signal]) })
      .catch(() => {})
      .then(() => serve(signal))
      .catch((error) => plugins.log.error('The engines have stopped', error));
  }

  async #configure(): Promise<void> {
    const { opts, signal } = this.#parts.host;
    const { pillar } = this.#source;
    if (signal.aborted) return;
    if (this.#mayRunSchedule && (this.#schedule || hasJobs(opts.get('schedule')) || pillar.has('schedule'))) {
      (await this.#loadSchedule()).adoptPillar();
    }
    // Pillar that failed to render says nothing of what the beacons should be.
    if (!pillar.has('_errors')) this.#pillarBeacons = combinedSetting({ opts, pillar }, 'beacons', { omit_opts: true });
    await this.#applyBeacons();
  }

  async #applyBeacons(): Promise<void> {
    const { opts, log } = this.#parts.host;
    const given = this.#pillarBeacons;
    if (truthy(given) && !(given instanceof Dict))
      log.error("Pillar's 'beacons' must be a mapping, so they will not run.");
    const beacons = new Dict(mappingOf(given)).update(this.#ownBeacons);
    if (!(this.#connected || opts.get('beacons_before_connect')) || !(this.#beacons || truthy(beacons))) return;
    this.#beacons ??= import('./beacons.js').then(({ Beacons }) => new Beacons(this.#parts));
    (await this.#beacons).configure(beacons);
  }

  get #mayRunSchedule(): boolean {
    return this.#connected || this.#parts.host.opts.get('scheduler_before_connect');
  }

  #loadSchedule(): Promise<MinionSchedule> {
    this.#schedule ??= import('./schedule.js').then(
      ({ MinionSchedule }) => new MinionSchedule(this.#parts, () => this.#mayRunSchedule),
    );
    return this.#schedule;
  }

  #runStartupStates(source: JobSource): void {
    const { host, dispatcher } = this.#parts;
    const { opts } = host;
    const kind = opts.get('startup_states');
    if (kind === undefined) return;
    const arg = kind === 'highstate' ? [] : [opts.value(kind === 'sls' ? 'sls_list' : 'top_file')];
    const fields = dict({ ret: opts.get('ext_job_cache') || undefined });
    void dispatcher.runOwn({ fun: `state.${kind}`, arg, reported: true, fields }, source);
  }

  /** Acts on the events by which Salt's tools control a minion. */
  async #obey({ tag, data }: BusEvent): Promise<void> {
    const { host, dispatcher } = this.#parts;
    if (tag === 'grains_refresh' || tag === 'module_refresh') await dispatcher.refreshGrains();
    if (tag.startsWith(SALT_REQUEST)) return this.#relay(tag.slice(SALT_REQUEST.length), data);
    if (!this.#connected) return;
    if (tag === 'pillar_refresh' || tag === 'grains_refresh') await this.#source.refreshPillar(host.signal);
    if (tag !== 'fire_master') return;
    const fields = dict({ tag: data.get('tag'), data: data.get('data'), events: data.get('events') ?? undefined });
    await this.#source.channel.attempt('_minion_event', fields, host.signal);
  }

  /** A job of Salt's has no link of its own for its result and events. One that outlives a switch uses this minion's. */
  async #relay(address: string, load: Dict): Promise<void> {
    const command = textField(load, 'cmd') ?? '';
    if (!['_return', '_minion_event'].includes(command)) return;
    const [request, master] = address.split('/');
    const { channel } = this.sources.find((one) => one.channel.master.host === master) ?? this.#source;
    const fields = new Dict([...load].filter(([name]) => name !== '_stamp' && name !== 'sig'));
    const ret = await channel.request(command, fields, this.#parts.host.signal);
    this.#bus.fire(`__master_req_channel_return/${request}`, dict({ ret }));
  }

  async #setBeacon(name: string, config: Value): Promise<null> {
    if (config === null) this.#ownBeacons.delete(name);
    else this.#ownBeacons.set(name, config);
    await this.#applyBeacons();
    return null;
  }

  #inBackground(what: string, work: Promise<void>): void {
    const { log, signal } = this.#parts.host;
    work.catch((error) => signal.aborted || log.error(`${what} failed`, error));
  }
}

/** Later jobs see these variables. A value of None removes one. */
function setEnvironment(changes: Dict): void {
  for (const [name, value] of changes) {
    if (value === null) delete process.env[str(name)];
    else process.env[str(name)] = str(value);
  }
}

/** Salt's minion leaves its housekeeping in the saved schedule, which is no reason to load the scheduler. */
function hasJobs(schedule: Dict): boolean {
  return [...schedule.keys()].some((name) => name !== 'enabled' && !str(name).startsWith('__'));
}
