import { RefusedError } from '../../core/errors.js';
import { isJid } from '../../core/jid.js';
import { TargetError } from '../../languages/target/matcher.js';
import type { JobEvent, JobRequest } from '../../plugin/fleet.js';
import { type Args, p } from '../../plugin/params.js';
import type { JobStore } from '../../store/tables/jobs.js';
import { str } from '../../value/repr.js';
import { Dict, dict, type Value } from '../../value/value.js';
import type { Refusals } from '../auth/refusals.js';
import { type MinionPrincipal, type MinionRoute, type MinionRoutes, minionRoute } from '../auth/route.js';
import type { Caller } from '../jobs/caller.js';
import type { Publisher } from '../jobs/publisher.js';
import type { Targets } from '../jobs/targets.js';
import type { Runs } from '../runners/runs.js';
import { withExactPillar } from './exact-pillar.js';

/** The longest that one request may hold a worker while it waits for other minions. */
const LONGEST_WAIT_SECONDS = 50;

const CALL_FIELDS = { fun: p.str('The function'), arg: p.list('Its arguments').default(null) };
const PUBLISH_FIELDS = {
  ...CALL_FIELDS,
  tgt: p.any('The target'),
  tgt_type: p.str('Its kind').default('glob'),
  ret: p.any('Returners').default(''),
  tmo: p.number('Seconds to wait').default(5),
  form: p.str('`full` for whole returns').default(''),
};

function asPeer({ id }: MinionPrincipal, via: 'peer' | 'peer_run'): Caller {
  return { user: `${via}:${id}`, via, name: id };
}

function jobOf({ fun, arg, tgt, tgt_type, ret, tmo }: Args<typeof PUBLISH_FIELDS>): JobRequest {
  const funs = fun.split(',');
  if (funs.some((name) => name.startsWith('publish.'))) throw new RefusedError('A peer may not publish publish.*.');
  return {
    target: { expression: tgt, type: tgt_type },
    ...(funs.length === 1
      ? { fun, arg }
      : { fun: funs, arg: arg.map((words) => str(words).match(/\S+/g)?.map(String) ?? []) }),
    timeout: Math.min(tmo, LONGEST_WAIT_SECONDS),
    extra: dict({ ret }),
  };
}

/** What minions may ask of each other and of the master's runners, under `peer` and `peer_run`. */
export function peerRoutes(
  publisher: Publisher,
  runs: Runs,
  targets: Targets,
  jobs: JobStore,
  refusals: Refusals,
): MinionRoutes {
  async function publish(who: MinionPrincipal, given: JobRequest): Promise<JobEvent[]> {
    // Minions would match such a target by pattern, so they get the master's own answer as a list.
    const exact = withExactPillar(given.target);
    const request = exact ? { ...given, target: { expression: await targets.proven(exact), type: 'list' } } : given;
    const timeout = AbortSignal.timeout(LONGEST_WAIT_SECONDS * 1000);
    const events: JobEvent[] = [];
    try {
      for await (const event of publisher.run(asPeer(who, 'peer'), request, timeout)) events.push(event);
    } catch (error) {
      if (!timeout.aborted) throw error;
    }
    return events;
  }

  const routes: MinionRoutes = {
    minion_pub: minionRoute(PUBLISH_FIELDS, async (who, body) => {
      const [first] = await publish(who, { ...jobOf(body), detach: true });
      return first?.type === 'published' && first.jid ? dict({ jid: first.jid, minions: [...first.minions] }) : dict();
    }),
    minion_publish: minionRoute(PUBLISH_FIELDS, async (who, body) => {
      const results = new Dict();
      for (const event of await publish(who, jobOf(body))) {
        if (event.type === 'published' && event.jid && body.form === 'full') results.set('__jid__', event.jid);
        if (event.type !== 'return') continue;
        const { id, value, retcode, success } = event;
        results.set(id, body.form === 'full' ? dict({ id, ret: value, retcode, success }) : value);
      }
      return results;
    }),
    pub_ret: minionRoute({ jid: p.str('The job') }, async (who, { jid }): Promise<Value> => {
      const job = isJid(jid) ? await jobs.get(jid) : undefined;
      if (job?.user !== asPeer(who, 'peer').user) throw new RefusedError('It started no such job.');
      const results = new Dict();
      for await (const { id, load } of jobs.returns(jid)) {
        results.set(id, dict({ ret: load.get('return') ?? null, out: load.get('out') }));
      }
      return results;
    }),
    minion_runner: minionRoute(CALL_FIELDS, async (who, { fun, arg }) => {
      const { result } = await runs.start(asPeer(who, 'peer_run'), { client: 'runner', fun, arg }, { awaited: true });
      return (await result).value;
    }),
  };

  /** Minions expect an empty mapping for a refusal. */
  function refusingEmptily(command: string, route: MinionRoute): MinionRoute {
    return async (who, load) => {
      try {
        return await route(who, load);
      } catch (error) {
        if (!(error instanceof RefusedError || error instanceof TargetError)) throw error;
        refusals.note('bad-request', `The ${command} of ${who.id} was refused: ${error.message}`, { minion: who.id });
        return new Dict();
      }
    };
  }
  return Object.fromEntries(
    Object.entries(routes).map(([command, route]) => [command, refusingEmptily(command, route)]),
  );
}
