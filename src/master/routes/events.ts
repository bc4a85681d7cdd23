import { p } from '../../plugin/params.js';
import type { EventBus } from '../../protocol/events/bus.js';
import { Dict, type Value } from '../../value/value.js';
import type { Refusals } from '../auth/refusals.js';
import { type MinionPrincipal, type MinionRoutes, minionRoute } from '../auth/route.js';

const LONGEST_TAG = 1024;

/** Tags that the master fires, and that reactors and scripts therefore trust. */
const MASTERS_OWN = new RegExp(
  [
    '^salt/(auth|key|job|run|wheel|cloud|cluster|presence|batch|netapi|master|syndic|reactors|event|stats|fileserver)(/|$)',
    '^(saltpan|syndic|(minion|resource)/refresh)(/|$)',
    '^(key|new_job|\\d{20}(_\\d+)?)$',
  ].join('|'),
);

/** Tags whose next component names a minion, which must be the sender. */
const NAMES_A_MINION = /^salt\/(?:minion|beacon|state_result\/[^/]+|job\/[^/]+\/(?:prog|start|sub))\/([^/]*)/;

/** A `*` also matches slashes, so these would pass for a job's events, or for another minion's start. */
const LOOKS_LIKE_ANOTHER = /^salt\/job\/(?:[^/]+\/){3}(?:.*\/)?(?:ret\/|new$)|^salt\/minion\/[^/]*\/.*\/start$/;

function mayFire(id: string, tag: string): boolean {
  if (tag === '' || tag.length > LONGEST_TAG || /\p{Cc}/u.test(tag)) return false;
  const named = NAMES_A_MINION.exec(tag)?.[1];
  return named === undefined ? !MASTERS_OWN.test(tag) : named === id && !LOOKS_LIKE_ANOTHER.test(tag);
}

/** Minions' own events. Each carries its sender's verified `id`. */
export function eventRoutes(bus: EventBus, refusals: Refusals, onStart: (id: string) => void): MinionRoutes {
  function fire(who: MinionPrincipal, tag: Value | undefined, data: Dict): void {
    if (tag === `salt/minion/${who.id}/start`) onStart(who.id);
    if (typeof tag === 'string' && mayFire(who.id, tag)) bus.fire(tag, data.set('id', who.id));
    else
      refusals.note('reserved-tag', `${who.id} may not fire the event ${typeof tag === 'string' ? tag : 'untagged'}.`, {
        minion: who.id,
      });
  }

  return {
    _minion_event: minionRoute({ events: p.list('Several events at once').optional() }, (who, { events }, load) => {
      if (events === null) fire(who, load.get('tag'), load);
      for (const event of events ?? []) {
        if (!(event instanceof Dict)) continue;
        const data = event.get('data');
        fire(who, event.get('tag'), data instanceof Dict ? data : event);
      }
      return null;
    }),
  };
}
