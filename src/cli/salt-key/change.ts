import { createInterface } from 'node:readline';
import { SaltError } from '../../core/errors.js';
import type { BusEvent } from '../../events/bus.js';
import { fireOnMaster } from '../../events/fire.js';
import { parsePublicKey } from '../../protocol/crypto/keys.js';
import type { KeyState, KeyStore } from '../../store/keys/key-store.js';
import { dict } from '../../value/value.js';
import { printError } from '../command.js';
import type { KeyCommand, KeyLine } from './flags.js';
import { ALL_STATES, matchKeys } from './match.js';

type Change = 'accept' | 'reject' | 'delete';

const DONE = { accept: 'accepted', reject: 'rejected', delete: 'deleted' } as const;

/** Shows the keys that match, asks, and changes exactly those. A running master notices by itself. */
export async function changeKeys(command: KeyCommand, change: Change, glob: string | undefined): Promise<number> {
  const { line, opts, store, printer } = command;
  const states = statesToChange(line, change);
  const found = await matchKeys(store, states, glob);
  if (found.size === 0) return reportNoMatch(command, change, states, glob);
  printer.say(`The following keys are going to be ${DONE[change]}:`);
  await printer.report(found, !line.has('yes'));
  if (!line.has('yes') && !(await confirmed(change, command.signal))) return 1;
  await store.createFolders();
  const events: BusEvent[] = [];
  let status = 0;
  for (const [state, ids] of found) {
    for (const id of ids) {
      const fault = await changeKey(store, change, state, id);
      if (fault) {
        printError(`The key for minion ${id} was not ${DONE[change]}: ${fault}.`);
        status = 1;
        continue;
      }
      printer.say(`Key for minion ${id} ${DONE[change]}.`);
      events.push({ tag: 'salt/key', data: dict({ result: true, act: change, id }) });
    }
  }
  await fireOnMaster(opts.str('sock_dir'), events);
  return status;
}

function statesToChange(line: KeyLine, change: Change): readonly KeyState[] {
  if (change === 'delete') return ALL_STATES;
  const opposite = change === 'accept' ? 'rejected' : 'accepted';
  const states: KeyState[] = ['pending'];
  if (line.has('include-all') || line.has(`include-${opposite}`)) states.push(opposite);
  if (line.has('include-denied')) states.push('denied');
  return states;
}

/** Having nothing to do is a failure only when the operator named keys that do not exist. */
async function reportNoMatch(
  { store, printer }: KeyCommand,
  change: Change,
  states: readonly KeyState[],
  glob: string | undefined,
): Promise<number> {
  const names = states.map((state) => (state === 'pending' ? 'unaccepted' : state));
  const listed = names.length > 1 ? `${names.slice(0, -1).join(', ')} or ${names.at(-1)}` : names.join();
  const message = `The key glob '${glob ?? '*'}' does not match any ${listed} keys.`;
  const settled = change !== 'delete' && (await matchKeys(store, [DONE[change]], glob)).size > 0;
  const failed = glob !== undefined && glob !== '*' && !settled;
  if (failed) printError(message);
  else printer.say(message);
  return Number(failed);
}

/** Gives the reason if it could not be done. */
async function changeKey(store: KeyStore, change: Change, state: KeyState, id: string): Promise<string | undefined> {
  const gone = 'something else has changed it meanwhile';
  if (change === 'delete') return (await store.remove(state, id)) ? undefined : gone;
  const pem = await store.read(state, id);
  if (pem === undefined) return gone;
  if (change === 'accept' && !parsePublicKey(pem)) return 'it is not an RSA public key of 2048 bits or more';
  if (!(await store.move(id, state, DONE[change]))) return gone;
  // An ID is in one of these states at most.
  for (const other of ['accepted', 'pending', 'rejected'] as const) {
    if (other !== DONE[change]) await store.remove(other, id);
  }
  return undefined;
}

async function confirmed(change: Change, signal: AbortSignal): Promise<boolean> {
  process.stdout.write(change === 'delete' ? 'Proceed? [N/y] ' : 'Proceed? [n/Y] ');
  for await (const answer of createInterface({ input: process.stdin, signal })) {
    return answer.trim() === '' ? change !== 'delete' : /^y/i.test(answer.trim());
  }
  throw new SaltError('There was no answer, so nothing was changed. Use -y to go ahead without being asked.');
}
