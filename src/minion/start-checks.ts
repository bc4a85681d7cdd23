import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { readGrainsFile } from '../builtin/grains/core/static.js';
import { checkReturnerOption } from '../builtin/returners/table.js';
import { type CheckHost, requireWritableFolder, type StartCheck } from '../config/start-check.js';
import { messageOf } from '../core/errors.js';
import { reviewKeyPair } from '../protocol/crypto/keys.js';
import { loadTransport } from '../protocol/transports/load.js';
import { reviewSchedule } from '../schedule/scheduler.js';
import { configuredEngines } from '../tree/extensions/supervised/engines.js';
import { truthy } from '../value/value.js';
import { journalPath, readJournal } from './jobs/journal.js';
import { configuredMasters } from './link/masters.js';

export const MINION_CHECKS: readonly StartCheck[] = [
  [['master_type', 'master', 'master_port'], ({ opts }) => configuredMasters(opts)],
  [['pki_dir', 'keysize'], checkKey],
  [[], ({ opts }) => !opts.get('skip_grains') && readGrainsFile(opts)],
  [['cachedir'], ({ opts }) => readJournal(journalPath(opts))],
  [['transport'], ({ opts }) => loadTransport(opts.get('transport'))],
  [['return', 'schedule_returner'], warnOfReturners],
  [['schedule'], ({ opts, log }) => reviewSchedule(opts.get('schedule'), log)],
  [['engines'], (host) => truthy(host.opts.get('engines')) && configuredEngines(host)],
];

async function checkKey({ opts, log }: CheckHost): Promise<void> {
  const folder = opts.get('pki_dir');
  await reviewKeyPair(folder, 'minion', opts.get('keysize'), log);
  if (!['pem', 'pub'].every((kind) => existsSync(join(folder, `minion.${kind}`))))
    requireWritableFolder(folder, 'pki_dir');
}

async function warnOfReturners(host: CheckHost): Promise<void> {
  for (const option of ['return', 'schedule_returner'] as const)
    await checkReturnerOption(host, option).catch((error) => host.log.warn(messageOf(error)));
}
