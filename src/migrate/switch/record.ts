import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { unlessMissing } from '../../config/expand-glob.js';
import type { Role } from '../../config/options/option.js';
import { writeAtomic } from '../../core/atomic-write.js';
import { SaltError } from '../../core/errors.js';
import { Lock } from '../../core/lock.js';

const FORMAT_VERSION = 1;
const FOLDER = '/var/lib/saltpan';
const PHASES = ['switching', 'switched', 'returning'] as const;

/** What a daemon must show to count as healthy. */
export interface Expectation {
  readonly seconds: number;
  /** These minions answered the master before the switch. */
  readonly minions: readonly string[];
  /** This share of them must answer again. */
  readonly percent: number;
  /** These services were running. */
  readonly running: readonly string[];
}

export interface Progress extends Expectation {
  readonly phase: (typeof PHASES)[number];
}

/** How far one role's switch has come. There is no file while Salt is in place. */
export class SwitchRecord {
  readonly lock: Lock;
  readonly #path: string;

  constructor(role: Role, folder: string = FOLDER) {
    this.#path = join(folder, `switch-${role}.json`);
    this.lock = new Lock(join(folder, `.switch-${role}.lock`));
  }

  read(): Progress | undefined {
    const text = unlessMissing(() => readFileSync(this.#path, 'utf8'));
    if (text === undefined) return undefined;
    const { version, phase, seconds, minions, percent, running } = parsed(text);
    if (typeof version === 'number' && version > FORMAT_VERSION)
      throw new SaltError(`${this.#path} is from a later release of Saltpan. Use that release.`);
    const known = PHASES.find((one) => one === phase);
    const hasLists = Array.isArray(minions) && Array.isArray(running);
    if (known && typeof seconds === 'number' && typeof percent === 'number' && hasLists)
      return { phase: known, seconds, minions, percent, running };
    throw new SaltError(`${this.#path} is damaged. Remove it and switch again. After that, --back works too.`);
  }

  write(progress: Progress): Promise<void> {
    const text = `${JSON.stringify({ version: FORMAT_VERSION, ...progress })}\n`;
    return writeAtomic(this.#path, text, { mode: 0o600, durable: true });
  }

  remove(): void {
    rmSync(this.#path, { force: true });
  }
}

function parsed(text: string): Record<string, unknown> {
  try {
    return { ...JSON.parse(text) };
  } catch {
    return {};
  }
}
