import { setTimeout as sleep } from 'node:timers/promises';
import { BoundedQueue } from '../core/bounded-queue.js';
import { SaltError } from '../core/errors.js';
import { LONGEST_TIMER_MS, onAbort, runTogether } from '../core/lifecycle.js';
import { combinedSetting } from '../plugin/settings.js';
import { CodecError } from '../protocol/codec.js';
import { newNonce } from '../protocol/crypto/cipher.js';
import { NOT_RUN, PRESENCE_TOPIC_PREFIX } from '../protocol/extensions.js';
import type { Host } from '../runtime/local.js';
import { equal } from '../value/compare.js';
import { str } from '../value/repr.js';
import { localFields, strftime } from '../value/strftime.js';
import { Dict, dict, sequenceOf, truthy, type Value } from '../value/value.js';
import type { Dispatcher, JobSource } from './jobs/dispatcher.js';
import type { Journal } from './jobs/journal.js';
import type { Outbox } from './jobs/outbox.js';
import type { Channel } from './link/channel.js';
import { type Arrival, arrivedInTime } from './link/master-clock.js';
import { fetchDefaultPillar } from './link/pillar.js';
import { PublishReader } from './link/publish-reader.js';
import { type JournalGap, Puller } from './link/puller.js';

/** This many publishes may wait for a sign-in or the first pillar. Further ones are dropped, with a warning. */
const MAX_WAITING_PUBLISHES = 1000;
/**
 * A zeromq master silently drops publishes for a minion that is at least this many behind. So a pull after each run of
 * this many comes after every such loss.
 */
const PUBLISHES_BETWEEN_PULLS = 1000;
const TOO_LATE = `${NOT_RUN}it reached the minion after its timeout.`;

interface Received {
  readonly envelope: Value;
  readonly arrival: Arrival | undefined;
}

/** The parts of the daemon that a session uses. */
interface MasterSessionSetup {
  readonly host: Host;
  readonly grains: () => Dict;
  readonly dispatcher: Dispatcher;
  readonly journal: Journal;
  readonly gap: JournalGap;
  readonly outbox: Outbox;
  /** Says whether this master takes a result meant for the named one. */
  readonly takesResultsOf: (master: string) => boolean;
  readonly onPillar: (session: MasterSession) => void;
}

/** The daemon's dealings with one master: its publishes, its pillar, and the results that it is owed. */
export class MasterSession implements JobSource {
  pillar: Dict = new Dict();
  readonly #publishes: PublishReader;
  #puller: Puller | undefined;
  #startAnnounced = false;
  #pillarRefreshes = 0;
  #pillarVersion = 0;
  #reportedGrains = new Dict();
  #mineDue = 0;
  #updatingMine: Promise<void> | undefined;

  constructor(
    readonly channel: Channel,
    private readonly setup: MasterSessionSetup,
  ) {
    const { opts, log } = setup.host;
    this.#publishes = new PublishReader(opts.get('sign_pub_messages'), log, () => channel.signIn());
    channel.onSignIn = (credentials) => {
      this.#publishes.adopt(credentials);
      this.#puller?.wake();
    };
  }

  /** Signs in and serves one subscription, calling `onServing` once jobs can run. It throws why it ended. */
  async serve(signal: AbortSignal, onServing: () => void): Promise<void> {
    const { host } = this.setup;
    const { namesSubscribers } = await this.channel.capabilities();
    const presenceTopic = namesSubscribers ? undefined : PRESENCE_TOPIC_PREFIX + newNonce();
    const envelopes = new BoundedQueue<Received>(MAX_WAITING_PUBLISHES);
    let [serving, received] = [false, 0];
    const onPublish = (envelope: Value): void => {
      // The first pillar can outlast a job's timeout. Our master hands over, on the next pull, what is still wanted.
      if (!serving && this.channel.extended) return;
      if (++received % PUBLISHES_BETWEEN_PULLS === 0) this.pull();
      const arrival = this.#puller?.arrivalNow();
      if (envelopes.offer({ envelope, arrival })) return;
      host.log.warn('Dropped a publish, because too many are waiting to be read.');
      this.pull();
    };
    try {
      await this.channel.signIn();
      const subscription = await this.channel.subscribe({ onPublish, presenceTopic });
      await runTogether(signal, [
        async (linked) => {
          onAbort(linked, () => subscription.close());
          const reason = await subscription.closed;
          linked.throwIfAborted();
          throw reason;
        },
        (linked) =>
          this.#work(envelopes, presenceTopic, linked, () => {
            serving = true;
            onServing();
          }),
      ]);
    } catch (error) {
      this.channel.disconnect();
      throw error;
    }
  }

  pull(): void {
    this.#puller?.wake();
  }

  /** Another master has served since this one did, so pillar, the start events and the mine are due again. */
  forgetStart(): void {
    this.#startAnnounced = false;
    this.#mineDue = 0;
  }

  async refreshPillar(signal: AbortSignal): Promise<void> {
    const { host, grains } = this.setup;
    const version = ++this.#pillarRefreshes;
    const reported = grains();
    const pillar = await fetchDefaultPillar({ ...host, signal }, this.channel, reported);
    for (const error of sequenceOf(pillar.get('_errors')) ?? [])
      host.log.error(`Pillar failed to render: ${str(error)}`);
    // A slow refresh must not undo a later one.
    if (version < this.#pillarVersion) return;
    this.#pillarVersion = version;
    this.pillar = pillar;
    this.#reportedGrains = reported;
    this.setup.onPillar(this);
  }

  async #work(
    envelopes: BoundedQueue<Received>,
    topic: string | undefined,
    signal: AbortSignal,
    onServing: () => void,
  ): Promise<void> {
    const { host, dispatcher, journal, gap, outbox, takesResultsOf } = this.setup;
    let starting = !this.#startAnnounced;
    const puller = new Puller({
      channel: this.channel,
      log: host.log,
      topic,
      gap,
      starting: () => starting,
      unfinished: () => dispatcher.unfinished(),
      hasForgottenWithin: (ms) => journal.hasForgottenWithin(ms),
      offer: (load) => dispatcher.offer(load, this),
    });
    this.#puller = puller;
    onAbort(signal, outbox.attach({ serves: takesResultsOf, channel: this.channel, onMore: () => puller.wake() }));
    await runTogether(signal, [
      // The first pull goes at once, as that is how the master learns that this minion is connected.
      (linked) => puller.run(linked),
      async (linked) => {
        if (starting) {
          await this.refreshPillar(linked);
          starting = false;
          puller.wake();
        }
        onServing();
        await this.#serveJobs(envelopes, puller, linked);
      },
    ]);
  }

  async #serveJobs(envelopes: BoundedQueue<Received>, puller: Puller, signal: AbortSignal): Promise<void> {
    // As with Salt's minion, a reconnection fires the start events again only where the minion names itself anew.
    const announces = !this.#startAnnounced || (await this.channel.capabilities()).namesSubscribers;
    await runTogether(signal, [
      (linked) => this.#keepMineFresh(linked),
      (linked) => this.#keepGrainsFresh(linked),
      (linked) => this.#readPublishes(envelopes, puller, linked),
      async (linked) => {
        if (announces) await this.#fireStartEvents(linked);
        this.#startAnnounced = true;
      },
    ]);
  }

  async #readPublishes(envelopes: BoundedQueue<Received>, puller: Puller, signal: AbortSignal): Promise<void> {
    const { host } = this.setup;
    onAbort(signal, () => envelopes.close());
    for await (const { envelope, arrival } of envelopes) {
      try {
        const load = await this.#publishes.read(envelope, signal);
        if (load) await this.#takePublish(load, arrival, puller, signal);
      } catch (error) {
        if (!(error instanceof CodecError)) throw error;
        host.log.warn(`Ignored a publish: ${error.message}`);
      }
    }
  }

  /** Later publishes wait for this, so that a `find_job` never overtakes the job that it asks about. */
  async #takePublish(load: Dict, arrival: Received['arrival'], puller: Puller, signal: AbortSignal): Promise<void> {
    const { dispatcher } = this.setup;
    const pulled = this.channel.extended && dispatcher.mustBePulled(load);
    if (!pulled && arrival && arrivedInTime(load, arrival)) return void dispatcher.offer(load, this);
    // The next steps may ask the master, which is worth doing only for a job that is for this minion.
    if (!dispatcher.matches(load, this)) return;
    if (pulled) puller.wake();
    else if (await puller.isInTime(load, signal)) dispatcher.offer(load, this);
    else if (load.get('fun') !== 'saltutil.find_job') dispatcher.offer(load, this, TOO_LATE);
  }

  async #keepMineFresh(signal: AbortSignal): Promise<void> {
    const { host, dispatcher } = this.setup;
    const intervalMs = Math.min(host.opts.get('mine_interval') * 60_000, LONGEST_TIMER_MS);
    while (host.opts.get('mine_enabled') && intervalMs > 0) {
      await sleep(Math.max(0, this.#mineDue - performance.now()), undefined, { signal });
      this.#mineDue = performance.now() + intervalMs;
      // A minion with nothing to send never starts a job process for it.
      const wanted = truthy(combinedSetting({ opts: host.opts, pillar: this.pillar }, 'mine_functions'));
      if (!wanted || this.#updatingMine) continue;
      this.#updatingMine = dispatcher.runOwn({ fun: 'mine.update', arg: [], reported: false }, this).then(() => {
        this.#updatingMine = undefined;
      });
    }
  }

  /** Asking for pillar is how the master learns of new grains. */
  async #keepGrainsFresh(signal: AbortSignal): Promise<void> {
    const { host, dispatcher, grains } = this.setup;
    const intervalMs = Math.min(host.opts.get('grains_refresh_every') * 60_000, LONGEST_TIMER_MS);
    while (intervalMs > 0) {
      await sleep(intervalMs, undefined, { signal });
      try {
        await dispatcher.refreshGrains();
        if (!equal(grains(), this.#reportedGrains)) await this.refreshPillar(signal);
      } catch (error) {
        if (!(error instanceof SaltError) || signal.aborted) throw error;
        host.log.error('Refreshing the grains failed', error);
      }
    }
  }

  async #fireStartEvents(signal: AbortSignal): Promise<void> {
    const { opts } = this.setup.host;
    const id = opts.get('id');
    const wanted = opts.get('start_event_grains');
    const chosen = [...this.setup.grains()].filter(([name]) => wanted.includes(str(name)));
    const grains = wanted.length > 0 ? new Dict(chosen) : undefined;
    const data = `Minion ${id} started at ${strftime(localFields(new Date()), '%c')}`;
    for (const tag of [
      ...(opts.get('enable_legacy_startup_events') ? ['minion_start'] : []),
      `salt/minion/${id}/start`,
    ]) {
      await this.channel.request('_minion_event', dict({ tag, data, pretag: null, grains }), signal);
    }
  }
}
