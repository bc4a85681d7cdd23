const BAR_WIDTH = 30;

/** Counts settled minions on standard error: redrawn in place on a terminal, and elsewhere a line for each tenth. */
export class ProgressBar {
  #lastTenth = -1;

  constructor(private readonly total: number) {}

  draw(done: number): void {
    const share = this.total === 0 ? 1 : Math.min(1, done / this.total);
    const bar = '#'.repeat(Math.floor(share * BAR_WIDTH)).padEnd(BAR_WIDTH);
    const text = `${String(Math.floor(share * 100)).padStart(3)}% |${bar}| ${done} of ${this.total} minions`;
    const tenth = Math.floor(share * 10);
    if (process.stderr.isTTY) process.stderr.write(`\r${text}${share === 1 ? '\n' : ''}`);
    else if (tenth > this.#lastTenth) process.stderr.write(`${text}\n`);
    this.#lastTenth = tenth;
  }

  /** Clears the line for other output. */
  hide(): void {
    if (process.stderr.isTTY) process.stderr.write('\r\u001b[K');
  }
}
