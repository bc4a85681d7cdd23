import { statSync } from 'node:fs';
import { AuditLog, localActor } from '../../client/audit.js';
import { openKeyStore } from '../../store/keys/open.js';
import { runCommand } from '../command/command.js';
import { UsageError } from '../flags/flags.js';
import { outputOverrides } from '../output/printer.js';
import { loadSettings } from '../settings.js';
import { changeKeys } from './change.js';
import { ACTIONS, checkFlags, FLAGS, type KeyCommand, type KeyLine } from './flags.js';
import { KeyPrinter } from './printer.js';
import { listKeys, showFingerprints, showKeys } from './show.js';

async function saltKey(line: KeyLine, signal: AbortSignal): Promise<number> {
  if (line.words.length > 0) {
    throw new UsageError(`Unexpected argument '${line.words[0]}'. Quote a glob, and join several IDs with commas.`);
  }
  const action = line.oneOf(ACTIONS) ?? 'list-all';
  const { opts, log } = await loadSettings(line, {
    role: 'master',
    program: 'salt-key',
    overrides: outputOverrides(line),
  });
  checkFlags(line, opts);
  const [audit, actor] = [new AuditLog(opts, log), await localActor()];
  const local = { line, opts, audit, actor, printer: await KeyPrinter.open(opts, line, log), signal };
  const glob = action.endsWith('-all') ? undefined : line.text(action);
  if (action === 'gen-keys') return (await import('./generate.js')).generateKeys(local, glob ?? '');
  if (action === 'gen-signature') return (await import('./generate.js')).generateSignature(local);
  // The master's user could point the key folders anywhere, so root works in them with only that user's rights.
  const handedOver = process.geteuid?.() === 0 && statSync(opts.get('pki_dir'), { throwIfNoEntry: false })?.uid;
  if (handedOver) await (await import('../run-as.js')).runOnceAsUser(opts);
  const store = await openKeyStore(opts);
  return act({ ...local, store }, action, glob).finally(() => store.close());
}

function act(command: KeyCommand, action: string, glob: string | undefined): Promise<number> {
  const verb = action.replace(/-all$/, '');
  if (verb === 'accept' || verb === 'reject' || verb === 'delete') return changeKeys(command, verb, glob);
  if (verb === 'list') return listKeys(command, glob);
  return verb === 'print' ? showKeys(command, glob) : showFingerprints(command, glob);
}

void runCommand({
  name: 'salt-key',
  usage: '',
  summary: "List, accept, reject and delete minions' keys. It also works while the master is down.",
  flags: FLAGS,
  run: saltKey,
});
