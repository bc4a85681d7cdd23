import type { Silence } from '../plugin/fleet.js';

/**
 * Returns the text that stands in for a minion's result. Scripts match its first line, which is Salt's where Salt has
 * one.
 */
export function describeSilence(silence: Silence, jid: string): string {
  return `Minion did not return. ${explain(silence, `salt-run jobs.lookup_jid ${jid}`).join('\n')}`;
}

/** Returns the text for a minion that did not answer a batch's ping. */
export function describeAbsence(silence: Silence): string {
  const known = silence.denied || silence.cause === 'not-connected' || silence.cause === 'key-not-accepted';
  const cause = known ? explain(silence, '') : [];
  return `Minion did not return. ${[cause[0] ?? '[No response]', ...cause.slice(1), 'It was not sent the job.'].join('\n')}`;
}

/** Says what a denial means, and what to do about it. */
export function explainDenial(id: string): string[] {
  const word = shellWord(id);
  return [
    'A machine with this ID has offered another key than the accepted one, as a reinstalled minion does.',
    `If salt-call --local key.finger there shows the denied key of salt-key -f ${word}, run: salt-key -d ${word}`,
    `Then restart salt-minion there, and run: salt-key -a ${word}`,
  ];
}

/** The warning of a runner whose result has no room for the cause. */
export function describeDenial(id: string): string {
  return `Minion '${id}' is being denied. ${explainDenial(id).join('\n')}`;
}

function explain({ id, cause, lastSeen, denied }: Silence, lookUp: string): string[] {
  const seen =
    lastSeen === undefined
      ? 'The master has no record of when it was last seen.'
      : `Last seen ${new Date(lastSeen).toISOString().replace(/\.\d+Z/, 'Z')}.`;
  if (denied) {
    const waits = cause === 'waiting' ? ['The job waits for the accepted key, and will not run under another.'] : [];
    return ['[Key denied]', seen, ...explainDenial(id), ...waits];
  }
  switch (cause) {
    case 'not-connected':
      return ['[Not connected]', seen];
    case 'waiting':
      return ['[Not connected]', seen, `The job waits for it. Its result will be in: ${lookUp}`];
    case 'cannot-wait':
      return [
        '[No response]',
        "This minion cannot be waited for: on zeromq, Salt's own minion gets a job only if it is online.",
      ];
    case 'key-not-accepted':
      return ['[Key not accepted]', `See its key with: salt-key -f ${shellWord(id)}`];
    case 'still-running':
      return ['[Still running]', `Its result will be in: ${lookUp}`];
    case 'died':
      return ['[Died during the job]', seen, `If it comes back, its result will be in: ${lookUp}`];
    case 'no-response':
      return ['[No response]', `If it answers late, its result will be in: ${lookUp}`];
  }
}

/** Operators paste these hints, and a minion chooses its own ID. */
function shellWord(text: string): string {
  return /^\w[\w.-]*$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}
