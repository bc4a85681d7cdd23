import type { JobReturn, Silence } from '../../plugin/fleet.js';

/** How a job went, minion by minion. */
export class ReturnCounts {
  readonly #returned: string[] = [];
  readonly #failed: string[] = [];
  readonly #silent: Silence[] = [];

  addReturn({ id, retcode, success }: JobReturn): void {
    this.#returned.push(id);
    if (retcode !== 0 || !success) this.#failed.push(id);
  }

  addSilence(silence: Silence): void {
    this.#silent.push(silence);
  }

  get settled(): number {
    return this.#returned.length + this.#silent.length;
  }

  /** A job that only waits for a minion has not succeeded there either. */
  get succeeded(): boolean {
    return this.#failed.length === 0 && this.#silent.length === 0;
  }

  /** Whether the master has kept the job for every minion that it reported on. */
  get allWait(): boolean {
    return this.#silent.every(({ cause }) => cause === 'waiting');
  }

  summary(naming: boolean): string {
    const rule = '-'.repeat(43);
    const silent = (offline: boolean): string[] =>
      this.#silent
        .filter(({ cause, denied }) => !denied && ['no-response', 'still-running'].includes(cause) !== offline)
        .map(({ id }) => id);
    const groups: [string, string[]][] = [
      ['Minions not connected', silent(true)],
      ['Minions not responding', silent(false)],
      ['Minions with denied keys', this.#silent.filter(({ denied }) => denied).map(({ id }) => id)],
      ['Minions with failures', this.#failed],
    ];
    return [
      '\n',
      rule,
      'Summary',
      rule,
      `# of minions targeted: ${this.settled}`,
      `# of minions returned: ${this.#returned.length}`,
      `# of minions that did not return: ${this.#silent.length}`,
      `# of minions with errors: ${this.#failed.length}`,
      ...groups.flatMap(([label, ids]) => (naming && ids.length > 0 ? [`${label}: ${ids.join(' ')}`] : [])),
      rule,
    ].join('\n');
  }
}
