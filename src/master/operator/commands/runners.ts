import { BoundedQueue } from '../../../core/bounded-queue.js';
import { ArgumentError, SaltError } from '../../../core/errors.js';
import { isJid } from '../../../core/jid.js';
import { onAbort } from '../../../core/lifecycle.js';
import { pack } from '../../../protocol/codec.js';
import type { BusEvent, EventBus } from '../../../protocol/events/bus.js';
import {
  numberField,
  readCallResult,
  readMasterCall,
  textField,
  writeCallResult,
} from '../../../protocol/operator/messages.js';
import { fnmatch } from '../../../value/glob.js';
import { Dict, type Value } from '../../../value/value.js';
import type { Caller } from '../../jobs/caller.js';
import type { Runs } from '../../runners/runs.js';
import { mappingWithoutPrivateKeys } from '../../runners/secrets.js';

/** What may wait for one follower, past which it is dropped. */
const FOLLOWER_BACKLOG = 50_000;
const FOLLOWER_BYTES = 256 * 1024 * 1024;
/** Events are weighed only for a follower that is this far behind, as that takes time. */
const UNWEIGHED_EVENTS = 32;

interface Parts {
  readonly runs: Runs;
  readonly bus: EventBus;
}

/** Gives the job ID, and then the result unless `detach` is set. The call goes on if its caller leaves. */
export async function* callOnMaster({ runs }: Parts, caller: Caller, body: Dict): AsyncGenerator<Value> {
  const awaited = body.get('detach') !== true;
  const { jid, result } = await runs.start(caller, readMasterCall(body), { awaited });
  yield jid;
  if (awaited) yield writeCallResult(await result);
}

export async function beginRun({ runs }: Parts, caller: Caller, body: Dict): Promise<Value> {
  return runs.begin(caller, readMasterCall(body), numberField(body, 'pid'));
}

export async function endRun({ runs }: Parts, caller: Caller, body: Dict): Promise<Value> {
  const result = readCallResult(body);
  if (!isJid(result.jid)) throw new ArgumentError('The result has no job ID.');
  await runs.end(caller, readMasterCall(body), result, true);
  return null;
}

export async function fireEvent({ bus }: Parts, { cause }: Caller, body: Dict): Promise<Value> {
  const [tag, data] = [textField(body, 'tag'), body.get('data')];
  if (!tag || /\p{Cc}/u.test(tag)) throw new ArgumentError('An event needs a tag, without control characters.');
  const given = data instanceof Dict ? data : new Dict();
  // An orchestration announces its steps' results under Salt's own tags.
  bus.fire(tag, tag.startsWith('salt/') ? mappingWithoutPrivateKeys(given) : given, cause);
  return null;
}

/** Gives None once it listens, and then each event as a tag and its data. */
export async function* followEvents(
  { bus }: Pick<Parts, 'bus'>,
  _: Caller,
  body: Dict,
  signal: AbortSignal,
  maySee: (event: BusEvent) => boolean = () => true,
): AsyncGenerator<Value> {
  const pattern = textField(body, 'tag') ?? '*';
  const events = new BoundedQueue<[event: BusEvent, bytes: number]>(FOLLOWER_BACKLOG);
  let waitingBytes = 0;
  const unsubscribe = bus.subscribe((event) => {
    if (!maySee(event) || !fnmatch(event.tag, pattern)) return;
    const bytes = events.size < UNWEIGHED_EVENTS ? 0 : pack(event.data).length;
    waitingBytes += bytes;
    if (waitingBytes <= FOLLOWER_BYTES && events.offer([event, bytes])) return;
    unsubscribe();
    events.close(new SaltError('Too many events were waiting to be read, so some were lost.'));
  });
  const release = onAbort(signal, () => events.close());
  try {
    yield null;
    for await (const [{ tag, data }, bytes] of events) {
      waitingBytes -= bytes;
      yield [tag, data];
    }
  } finally {
    unsubscribe();
    release();
  }
}
