import type { Opts } from '../../../config/opts.js';
import type { MasterCall, Target } from '../../../plugin/fleet.js';
import type { JobStore } from '../../../store/tables/jobs.js';
import { str } from '../../../value/repr.js';
import { matchesName } from '../../auth/autosign.js';
import { type Authorised, type Authoriser, type Caller, refusal } from '../../jobs/caller.js';
import type { PublishedCall } from '../../jobs/calls.js';
import { FIND_JOB } from '../../jobs/probes.js';
import type { Targets } from '../../jobs/targets.js';
import { Rights } from './rights.js';
import { permitsCall, permitsOnMaster } from './rules.js';

/** These runners decide who is in the fleet, so `@runner` alone must not allow them. */
function wheelRightOf({ client, fun, arg }: MasterCall): MasterCall | undefined {
  if (client !== 'runner') return undefined;
  // Both take the globs first, as `match`, so a rule for the arguments of `key.accept` binds a token too.
  if (fun === 'join.create') return { client: 'wheel', fun: 'key.accept', arg };
  const changesMasterKey = fun === 'master_key.rotate' || fun === 'master_key.retire';
  return changesMasterKey ? { client: 'wheel', fun: 'key.delete', arg: ['*'] } : undefined;
}

/** Holds each caller to the rights that the config gives. */
export class Acl implements Authoriser {
  /** A reload of the config replaces these. */
  rights: Rights;

  constructor(
    opts: Opts,
    private readonly targets: Targets,
    private readonly jobs: JobStore,
  ) {
    this.rights = new Rights(opts);
  }

  /** Returns whether `publisher_acl` gives the local user any right. */
  lists(name: string): boolean {
    return this.rights.rulesOf({ user: name, via: 'publisher_acl', name }).length > 0;
  }

  /** Returns the caller for root or the master's own user, who may be acting through sudo for someone else. */
  administrator(name: string, sudoUser: string | undefined): Caller {
    if (sudoUser === undefined) return { user: name, via: 'admin', name };
    return { user: `sudo_${sudoUser}`, via: this.rights.sudoAcl ? 'publisher_acl' : 'admin', name: sudoUser };
  }

  /** Throws a RefusedError unless the caller may use the master at all. */
  admit(caller: Caller): void {
    if (caller.via === 'admin') return;
    this.#checkBlacklist(caller, []);
    if (this.rights.rulesOf(caller).length === 0) throw refusal(`${caller.via} gives '${caller.name}' no rights`);
  }

  /**
   * Returns the minions that the job goes to. Throws a RefusedError unless every call is allowed on every one of them.
   */
  async authorise(caller: Caller, calls: readonly PublishedCall[], target: Target): Promise<Authorised> {
    this.#checkBlacklist(caller, calls);
    if (caller.via === 'admin') return { ...(await this.targets.resolve(target)), restricted: false };
    this.admit(caller);
    const limits: [string, ReadonlySet<string>][] = [];
    for (const call of calls) {
      const allowed = await this.#allowedMinions(caller, call);
      if (allowed !== 'all') limits.push([call.fun, allowed]);
    }
    const resolved = await this.targets.resolve(target);
    if (limits.length === 0) return { ...resolved, restricted: false };
    // A minion that only might match is left out rather than held against the caller.
    const minions = resolved.minions.filter(
      (id) => !resolved.unproven.has(id) || limits.every(([, allowed]) => allowed.has(id)),
    );
    for (const [fun, allowed] of limits) {
      if (minions.length === 0 || !minions.every((id) => allowed.has(id))) {
        throw refusal(
          `'${caller.name}' may run ${fun} only on some minions, and this target is not provably among them`,
        );
      }
    }
    return { ...resolved, minions, restricted: true };
  }

  /** Throws a RefusedError unless the caller may run this runner or wheel function, which has the master's rights. */
  authoriseOnMaster(caller: Caller, call: MasterCall): void {
    this.#checkBlacklist(caller, []);
    if (caller.via === 'admin') return;
    const rules = this.rights.rulesOf(caller);
    const permitted = (one: MasterCall): boolean => rules.some((rule) => permitsOnMaster(rule, one));
    const denied = `${caller.via} does not let '${caller.name}' run the`;
    if (!permitted(call)) throw refusal(`${denied} ${call.client} function ${call.fun} like this`);
    const needed = wheelRightOf(call);
    if (needed && !permitted(needed)) throw refusal(`${denied} wheel function ${needed.fun}, which ${call.fun} needs`);
  }

  async #allowedMinions(caller: Caller, call: PublishedCall): Promise<ReadonlySet<string> | 'all'> {
    const rules = this.rights.rulesOf(caller);
    const fitting = rules.filter((rule) => permitsCall(rule, call));
    const own = await this.#ownJobMinions(caller, call);
    if (fitting.length === 0 && !own) {
      const how = rules.some((rule) => rule.on === undefined && rule.fun.match(call.fun))
        ? ' with these arguments'
        : '';
      throw refusal(`${caller.via} does not let '${caller.name}' run ${call.fun}${how}`);
    }
    const allowed = new Set(own);
    for (const { target } of fitting) {
      if (target === undefined) return 'all';
      for (const id of await this.targets.proven({ expression: target, type: 'compound' })) allowed.add(id);
    }
    return allowed;
  }

  /** Anyone may ask after a job of their own, on the minions that it went to. */
  async #ownJobMinions(
    { user, via, ownJob }: Caller,
    { fun, arg }: PublishedCall,
  ): Promise<readonly string[] | undefined> {
    const job = fun === FIND_JOB && arg.length === 1 ? await this.jobs.get(str(arg[0] ?? null)) : undefined;
    return job?.user === user && (via === 'publisher_acl' || job.jid === ownJob) ? job.minions : undefined;
  }

  #checkBlacklist({ user }: Caller, calls: readonly PublishedCall[]): void {
    if (this.rights.blacklistedUsers.some((users) => matchesName(user, users))) {
      throw refusal(`the user '${user}' is in publisher_acl_blacklist`);
    }
    const banned = calls.find(({ fun }) => this.rights.blacklistedFunctions.some((names) => matchesName(fun, names)));
    if (banned) throw refusal(`${banned.fun} is in publisher_acl_blacklist`);
  }
}
