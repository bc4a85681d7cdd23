import { createInterface } from 'node:readline';
import { changeKey, DONE, type KeyChange, keyEvent } from '../../client/keys.js';
import { SaltError } from '../../core/errors.js';
import type { BusEvent } from '../../protocol/events/bus.js';
import { fireOnMaster } from '../../protocol/events/fire.js';
import { ALL_STATES, matchKeys } from '../../store/key-match.js';
import type { KeyState } from '../../store/key-store.js';
import { dict } from '../../value/value.js';
import { printError } from '../command/command.js';
import type { KeyCommand, KeyLine } from './flags.js';

/** Shows the keys that match, asks, and changes exactly those. A running master notices by itself. */
export async function changeKeys(command: KeyCommand, change: KeyChange, glob: string | undefined): Promise<number> {
  const { line, opts, store, printer, audit, actor } = command;
  const states = statesToChange(line, change);
  const found = await matchKeys(store, states, glob);
  if (found.size === 0) return reportNoMatch(command, change, states, glob);
  printer.say(`The following keys are going to be ${DONE[change]}:`);
  await printer.report(found, !line.has('yes'));
  if (!line.has('yes') && !(await confirmed(change, command.signal))) return 1;
  await store.prepare();
  const events: BusEvent[] = [];
  let status = 0;
  for (const [state, ids] of found) {
    for (const id of ids) {
      const fault = await changeKey(store, change, state, id, (pem) =>
        audit.key(actor, change, id, pem, dict({ was: state })),
      );
      if (fault) {
        printError(`The key for minion ${id} was not ${DONE[change]}: ${fault}.`);
        status = 1;
        continue;
      }
      printer.say(`Key for minion ${id} ${DONE[change]}.`);
      events.push(keyEvent(change, id));
    }
  }
  await fireOnMaster(opts.get('sock_dir'), events);
  return status;
}

function statesToChange(line: KeyLine, change: KeyChange): readonly KeyState[] {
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
  change: KeyChange,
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

async function confirmed(change: KeyChange, signal: AbortSignal): Promise<boolean> {
  process.stdout.write(change === 'delete' ? 'Proceed? [N/y] ' : 'Proceed? [n/Y] ');
  for await (const answer of createInterface({ input: process.stdin, signal })) {
    return answer.trim() === '' ? change !== 'delete' : /^y/i.test(answer.trim());
  }
  throw new SaltError('There was no answer, so nothing was changed. Use -y to go ahead without being asked.');
}
