import { describeAllKeys, describeKeys, type KeyGroup, keysInState } from '../../client/keys.js';
import { SaltError } from '../../core/errors.js';
import { fingerprint, normalisePem } from '../../protocol/crypto/keys.js';
import { UsageError } from '../flags/flags.js';
import type { KeyCommand } from './flags.js';

export async function listKeys({ store, printer }: KeyCommand, word = 'all'): Promise<number> {
  const report = await keysInState(store, word);
  if (!report) throw new UsageError(`--list takes accepted, unaccepted, rejected, denied or all; not '${word}'.`);
  await printer.report(report);
  return 0;
}

export async function showKeys(command: KeyCommand, glob: string | undefined): Promise<number> {
  return show(command, await describeKeys(command.store, glob, normalisePem), glob);
}

export async function showFingerprints(command: KeyCommand, glob: string | undefined): Promise<number> {
  const { opts, store } = command;
  const print = (pem: string): string => fingerprint(pem, opts.get('hash_type'));
  return show(command, await describeAllKeys(store, opts.get('pki_dir'), glob, print), glob);
}

async function show(
  { printer }: KeyCommand,
  report: Map<KeyGroup, Map<string, string>>,
  glob?: string,
): Promise<number> {
  if (report.size === 0 && glob !== undefined) throw new SaltError(`The key glob '${glob}' does not match any keys.`);
  await printer.report(report);
  return 0;
}
