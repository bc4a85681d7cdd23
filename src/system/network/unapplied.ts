import { createHash } from 'node:crypto';
import { mkdir, rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { writeAtomic } from '../../core/atomic-write.js';
import { messageOf } from '../../core/errors.js';
import { currentBoot } from '../../core/live-process.js';
import type { Context } from '../../plugin/context.js';
import { HostFiles } from '../host-files.js';

/**
 * A note that the saved config and the running one may differ, because a change reached only one of them. A state
 * compares itself with just one, so without the note its next run would find nothing to do. A boot voids the note,
 * since it loads the saved config.
 */
export class Unapplied {
  readonly #path: string;

  constructor(
    private readonly ctx: Context,
    subject: string,
  ) {
    const name = createHash('sha256').update(subject).digest('hex');
    this.#path = join(ctx.opts.get('cachedir'), 'unapplied', 'v1', name);
  }

  get isNoted(): boolean {
    return new HostFiles().text(this.#path) === `boot ${currentBoot()}`.trim();
  }

  /** The note is there while the work runs, and stays if the work fails or is killed. */
  async during<T>(work: () => Promise<T>): Promise<T> {
    try {
      await mkdir(dirname(this.#path), { recursive: true, mode: 0o700 });
      await writeAtomic(this.#path, `boot ${currentBoot()}\n`, { mode: 0o600 });
    } catch (error) {
      // A full disk must not keep a firewall or an interface from being mended.
      this.ctx.log.warn(`If this change fails, the next run may not try it again: ${messageOf(error)}`);
    }
    const result = await work();
    if (this.isNoted) await rm(this.#path, { force: true });
    return result;
  }
}
