import { randomBytes } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { writeAtomic } from '../../../core/atomic-write.js';

const SEED = /^v1 [0-9a-f]{64}\n$/;

/**
 * Returns this master's own part of every ticket's secret. It is kept apart from the keys and out of backups, so that a
 * stolen copy of those cannot make tickets. If it is lost or cannot be saved, minions only have to sign in fully.
 */
export async function loadTicketSeed(cachedir: string): Promise<string> {
  const path = join(cachedir, 'ticket_seed');
  const kept = await readFile(path, 'utf8').catch(() => '');
  if (SEED.test(kept)) return kept;
  const seed = `v1 ${randomBytes(32).toString('hex')}\n`;
  await writeAtomic(path, seed, { mode: 0o600 }).catch(() => {});
  return seed;
}
