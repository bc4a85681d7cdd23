import type { Logger } from '../../core/logger.js';

/** Takes SIGHUP from now on. Those that come before `serve`, or during its work, count as one that comes after. */
export class Hangups {
  #pending = false;
  #wake: () => void = () => {};

  constructor() {
    process.on('SIGHUP', () => {
      this.#pending = true;
      this.#wake();
    });
  }

  /** Does the work for each signal, one at a time. */
  async serve(log: Logger, work: () => Promise<void>): Promise<never> {
    for (;;) {
      if (!this.#pending) {
        await new Promise<void>((resolve) => {
          this.#wake = resolve;
        });
      }
      this.#pending = false;
      await work().catch((error) => log.error('Reloading the config failed', error));
    }
  }
}
