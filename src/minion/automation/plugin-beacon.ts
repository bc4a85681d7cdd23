import type { Beacon, BeaconEvent } from '../../builtin/beacons/kinds/beacon.js';
import { openPluginBeacon } from '../../builtin/beacons/kinds/plugin.js';
import { messageOf } from '../../core/errors.js';
import { onAbort } from '../../core/lifecycle.js';
import { WorkerLost } from '../../core/worker.js';
import { type PluginHost, Supervisor } from '../../tree/extensions/supervised/supervisor.js';
import type { Value } from '../../value/value.js';

/** A beacon that is ending gets this long for its last call and its `close`. */
const CLOSE_MS = 1000;

/** A tree's beacon or Salt's, in a process of its own. It reports nothing while that is being restarted. */
export class SupervisedBeacon implements Beacon {
  readonly #supervisor: Supervisor;
  #beacon: Beacon | undefined;
  /** Whether the last poll reached the beacon itself. */
  ran = false;

  constructor(
    private readonly name: string,
    module: string,
    private readonly config: Value,
    private readonly host: PluginHost,
    private readonly signal: AbortSignal,
  ) {
    this.#supervisor = new Supervisor('beacons', name, module, host);
  }

  async poll(): Promise<BeaconEvent[]> {
    const supervisor = this.#supervisor;
    let lastChance: NodeJS.Timeout | undefined;
    const release = onAbort(this.signal, () => {
      lastChance = this.#stopSoon();
    });
    this.ran = false;
    try {
      if (!supervisor.isCurrent) await this.close();
      if (!(await supervisor.open(this.signal))) return [];
      const plugin = supervisor.plugin(this.host.opts.get('beacon_timeout'));
      // Faulty settings are tried at each poll, as what they name may come later.
      this.#beacon ??= await openPluginBeacon(this.name, this.config, plugin);
      const events = await this.#beacon.poll();
      this.ran = true;
      return events;
    } catch (error) {
      if (error instanceof WorkerLost) return [];
      throw error;
    } finally {
      clearTimeout(lastChance);
      release();
    }
  }

  /** Its failure is no reason to end the beacon. */
  async discard(): Promise<void> {
    try {
      await this.#beacon?.close?.();
    } catch (error) {
      if (!(error instanceof WorkerLost))
        this.host.log.warn(`The beacon '${this.name}' did not close: ${messageOf(error)}`);
    }
  }

  async close(): Promise<void> {
    const lastChance = this.#stopSoon();
    await this.discard();
    clearTimeout(lastChance);
    this.#beacon = undefined;
    await this.#supervisor.stop();
  }

  #stopSoon(): NodeJS.Timeout {
    return setTimeout(() => void this.#supervisor.stop(), CLOSE_MS);
  }
}
