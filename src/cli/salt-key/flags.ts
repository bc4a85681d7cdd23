import type { Actor, AuditLog } from '../../client/audit.js';
import type { Opts } from '../../config/opts.js';
import type { OpenKeyStore } from '../../store/keys/open.js';
import { COMMON_FLAGS, type CommonFlag } from '../command/command.js';
import { type CommandLine, type FlagTable, UsageError } from '../flags/flags.js';
import { OUTPUT_FLAGS } from '../output/printer.js';
import type { KeyPrinter } from './printer.js';

const NO_EAUTH = 'External authentication is not supported.';

const ACTION_FLAGS = {
  list: { short: 'l', value: 'STATE', summary: 'List the accepted, unaccepted, rejected or denied keys, or all.' },
  'list-all': { short: 'L', summary: "List all minions' keys. This is the default." },
  accept: { short: 'a', value: 'GLOB', summary: 'Accept the unaccepted keys that match.' },
  'accept-all': { short: 'A', summary: 'Accept all unaccepted keys.' },
  reject: { short: 'r', value: 'GLOB', summary: 'Reject the unaccepted keys that match.' },
  'reject-all': { short: 'R', summary: 'Reject all unaccepted keys.' },
  delete: { short: 'd', value: 'GLOB', summary: 'Delete the keys that match, whatever their state.' },
  'delete-all': { short: 'D', summary: "Delete all minions' keys." },
  print: { short: 'p', value: 'GLOB', summary: 'Print the keys that match.' },
  'print-all': { short: 'P', summary: "Print all minions' keys." },
  finger: { short: 'f', value: 'GLOB', summary: 'Print the fingerprints of the keys that match.' },
  'finger-all': { short: 'F', summary: "Print the fingerprints of all keys, the master's too." },
  'gen-keys': { value: 'NAME', summary: 'Make the key pair NAME.pem and NAME.pub.' },
  'gen-signature': { summary: "Sign the master's public key, for master_use_pubkey_signature." },
} as const satisfies FlagTable;

export const ACTIONS = Object.keys(ACTION_FLAGS) as readonly (keyof typeof ACTION_FLAGS)[];

export const FLAGS = {
  ...ACTION_FLAGS,
  // Here -l lists keys.
  'log-level': { value: 'LEVEL', summary: COMMON_FLAGS['log-level'].summary },
  yes: { short: 'y', summary: 'Do not ask before changing keys.' },
  quiet: { short: 'q', summary: 'Print only questions and errors.' },
  'include-accepted': { summary: 'Also reject keys that are accepted.' },
  'include-rejected': { summary: 'Also accept keys that are rejected.' },
  'include-denied': { summary: 'Also accept or reject keys that were denied.' },
  'include-all': { summary: 'Both --include-accepted and --include-rejected.' },
  'gen-keys-dir': { value: 'DIR', summary: 'Where --gen-keys writes. Default: the current folder.' },
  keysize: { value: 'BITS', summary: 'The size of a new key. Default: 2048.' },
  priv: { value: 'FILE', summary: 'The private key that --gen-signature signs with.' },
  pub: { value: 'FILE', summary: 'The public key that --gen-signature signs.' },
  'signature-path': { value: 'DIR', summary: 'Where --gen-signature writes. Default: pki_dir.' },
  'auto-create': { summary: 'Let --gen-signature make the signing key.' },
  'rotate-aes-key': { value: 'True|False', summary: "Must agree with the master's rotate_aes_key." },
  'preserve-minions': { value: 'True|False', summary: "Must agree with the master's preserve_minion_cache." },
  ...OUTPUT_FLAGS,
  user: { short: 'u', value: 'USER', lacking: 'ignored', summary: 'Keys keep their owner, whoever runs this.' },
  auth: { aliases: ['eauth', 'external-auth'], value: 'NAME', lacking: 'refused', summary: NO_EAUTH },
  'make-token': { short: 'T', lacking: 'refused', summary: NO_EAUTH },
  username: { value: 'NAME', lacking: 'refused', summary: NO_EAUTH },
  password: { value: 'TEXT', lacking: 'refused', summary: NO_EAUTH },
} as const satisfies FlagTable;

export type KeyLine = CommandLine<keyof typeof FLAGS | CommonFlag>;

/** What each action works with. */
export interface KeyCommand {
  readonly line: KeyLine;
  readonly opts: Opts;
  readonly store: OpenKeyStore;
  readonly audit: AuditLog;
  readonly actor: Actor;
  readonly printer: KeyPrinter;
  readonly signal: AbortSignal;
}

/** The master itself reacts when a key goes, so one command cannot ask it to react differently. */
export function checkFlags(line: KeyLine, opts: Opts): void {
  for (const [flag, option] of [
    ['rotate-aes-key', 'rotate_aes_key'],
    ['preserve-minions', 'preserve_minion_cache'],
  ] as const) {
    const given = line.text(flag);
    if (given === undefined || given.toLowerCase() === String(opts.get(option))) continue;
    throw new UsageError(`--${flag}=${given} is not supported. Set '${option}' in the master's config instead.`);
  }
}
