import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { errorCode, SaltError } from '../../core/errors.js';
import { fingerprint, normalisePem, readKeyFile } from '../../protocol/crypto/keys.js';
import type { KeyState } from '../../store/keys/key-store.js';
import { UsageError } from '../flags.js';
import type { KeyCommand } from './flags.js';
import { ALL_STATES, matching, matchKeys } from './match.js';
import type { Group } from './printer.js';

/** Salt goes by how the word starts. */
const STATES_BY_PREFIX: readonly (readonly [string, readonly KeyState[]])[] = [
  ['acc', ['accepted']],
  ['pre', ['pending']],
  ['un', ['pending']],
  ['rej', ['rejected']],
  ['den', ['denied']],
  ['all', ALL_STATES],
];

export async function listKeys({ store, printer }: KeyCommand, word = 'all'): Promise<number> {
  const states = STATES_BY_PREFIX.find(([prefix]) => word.startsWith(prefix))?.[1];
  if (!states) throw new UsageError(`--list takes accepted, unaccepted, rejected, denied or all; not '${word}'.`);
  const report = new Map<Group, string[]>();
  for (const state of states) report.set(state, matching(await store.ids(state)));
  await printer.report(report);
  return 0;
}

export async function showKeys(command: KeyCommand, glob: string | undefined): Promise<number> {
  return show(command, await describeKeys(command, glob, normalisePem), glob);
}

export async function showFingerprints(command: KeyCommand, glob: string | undefined): Promise<number> {
  const { opts } = command;
  const print = (pem: string): string => fingerprint(pem, opts.str('hash_type'));
  const names = await readdir(opts.str('pki_dir')).catch((error: unknown) => {
    if (errorCode(error) === 'ENOENT') return [];
    throw error;
  });
  const local = new Map<string, string>();
  for (const name of matching(names, glob).filter((each) => /\.(pem|pub)$/.test(each))) {
    const pem = await readKeyFile(join(opts.str('pki_dir'), name));
    if (pem !== undefined) local.set(name, print(pem));
  }
  const minions = await describeKeys(command, glob, print);
  return show(command, local.size > 0 ? new Map([['local', local], ...minions]) : minions, glob);
}

async function describeKeys(
  { store }: KeyCommand,
  glob: string | undefined,
  describe: (pem: string) => string,
): Promise<Map<Group, Map<string, string>>> {
  const report = new Map<Group, Map<string, string>>();
  for (const [state, ids] of await matchKeys(store, ALL_STATES, glob)) {
    const texts = new Map<string, string>();
    for (const id of ids) {
      const pem = await store.read(state, id);
      if (pem !== undefined) texts.set(id, describe(pem));
    }
    report.set(state, texts);
  }
  return report;
}

async function show({ printer }: KeyCommand, report: Map<Group, Map<string, string>>, glob?: string): Promise<number> {
  if (report.size === 0 && glob !== undefined) throw new SaltError(`The key glob '${glob}' does not match any keys.`);
  await printer.report(report);
  return 0;
}
