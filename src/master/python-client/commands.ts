import type { Opts } from '../../config/opts.js';
import { BoundedCache } from '../../core/bounded-cache.js';
import { ArgumentError, DeniedError, isExplained, messageOf } from '../../core/errors.js';
import type { JidSource } from '../../core/jid.js';
import type { Logger } from '../../core/logger.js';
import type { JobRequest, MasterCall } from '../../plugin/fleet.js';
import { parseWireArgs, toWireArgs } from '../../plugin/wire-args.js';
import type { Login } from '../../protocol/operator/commands.js';
import { JOB_REQUEST, MASTER_CALL } from '../../protocol/operator/messages.js';
import { repr, str } from '../../value/repr.js';
import { Dict, dict, Float, numberOf, truthy, type Value } from '../../value/value.js';
import type { AcceptedMinions } from '../auth/keys/accepted-keys.js';
import type { Refusals } from '../auth/refusals.js';
import type { Caller } from '../jobs/caller.js';
import { listOf } from '../jobs/calls.js';
import type { Publisher } from '../jobs/publisher.js';
import type { Acl } from '../operator/acl/authorise.js';
import { callerOf, type LoginSessions, type VerifiedLogin } from '../operator/eauth/sessions.js';
import type { Runs } from '../runners/runs.js';
import type { KeyHolder } from './files.js';

const REMEMBERED_JOBS = 50_000;
/** A client also sends its own settings among these, such as `show_timeout`, which mean nothing to a master. */
const JOB_FIELDS = ['metadata', 'ret_config', 'ret_kwargs', 'module_executors', 'executor_opts', 'start_event'];
/** A wheel function's arguments lie among these fields, and none of them may reach it or its record. */
const ENVELOPE_FIELDS = [
  ...['cmd', 'client', 'fun', 'arg', 'kwarg', 'print_event', 'full_return'],
  ...['key', 'user', 'token', 'eauth', 'username', 'password'],
];

export interface CommandParts {
  readonly opts: Opts;
  readonly log: Logger;
  readonly acl: Acl;
  readonly accepted: AcceptedMinions;
  readonly sessions: LoginSessions;
  readonly publisher: Publisher;
  readonly runs: Runs;
  readonly jids: JidSource;
  readonly refusals: Refusals;
}

export interface ClientRequest {
  /** The load is untrusted. */
  readonly load: Dict;
  readonly signal: AbortSignal;
  /** Finds the account that holds the connection. It gives no right: it only says where the results go. */
  readonly account: () => Promise<number | undefined>;
}

interface Starter {
  readonly caller: Caller;
  readonly uid: number | undefined;
}

/** A failure that Salt's client raises as the exception of this name. */
class NamedFailure extends DeniedError {
  constructor(
    readonly exception: string,
    cause: DeniedError,
  ) {
    super(cause.message, { cause });
  }
}

/** The five requests of Salt's Python clients. */
export class ClientCommands {
  readonly #starters = new BoundedCache<string, Starter>(REMEMBERED_JOBS);
  readonly #table = new Map<Value, (request: ClientRequest) => Promise<Value>>([
    ['publish', (request) => this.#publish(request)],
    ['runner', (request) => this.#runner(request)],
    ['wheel', (request) => this.#wheel(request)],
    ['mk_token', ({ load }) => this.#session(() => this.parts.sessions.open(loginIn(load)), '')],
    ['get_token', ({ load }) => this.#session(() => this.parts.sessions.resume(textIn(load, 'token')), dict())],
  ]);

  constructor(
    private readonly parts: CommandParts,
    private readonly holderOf: (key: string) => KeyHolder | undefined,
  ) {}

  /** Returns whether this account started the job here. */
  startedBy(uid: number, jid: string): boolean {
    return this.#starters.get(jid)?.uid === uid;
  }

  /** Returns the reply. It never rejects. */
  async answer(request: ClientRequest): Promise<Value> {
    const name = request.load.get('cmd') ?? null;
    try {
      const command = this.#table.get(name);
      if (command) return await command(request);
      throw new ArgumentError(`This port takes only ${[...this.#table.keys()].join(', ')}.`);
    } catch (error) {
      if (!isExplained(error)) {
        if (!request.signal.aborted) this.parts.log.error("A Python client's command failed.", error);
        return failure('SaltMasterError', "The master failed unexpectedly. See the master's log.");
      }
      this.#noteRefusal(error);
      if (error instanceof NamedFailure) {
        if (name !== 'publish') return failure(error.exception, error.message);
        // On an empty reply a client reads its key again, and so outlives a restart of the master.
        return error.exception === 'UserAuthenticationError' ? '' : failure('AuthenticationError', error.message);
      }
      return failure(error instanceof DeniedError ? 'AuthorizationError' : 'SaltInvocationError', messageOf(error));
    }
  }

  #noteRefusal(error: unknown): void {
    this.parts.refusals.note('python-client', `Refused a Python client: ${messageOf(error)}`);
  }

  async #publish(request: ClientRequest): Promise<Value> {
    const { load, signal } = request;
    const { publisher, jids, accepted } = this.parts;
    const kwargs = load.get('kwargs');
    const settings = kwargs instanceof Dict ? kwargs : new Dict();
    const starter = await this.#identify(request, settings);
    const job = this.#jobIn(load, settings);
    // The ID is chosen first, as the job's first events come before the answer.
    const jid = jids.next();
    this.#starters.set(jid, starter);
    let reply = dict({ jid: null, minions: [] });
    try {
      for await (const event of publisher.run(this.#withOwnJob(starter, job), job, signal, jid)) {
        if (event.type !== 'published' || event.jid === undefined) continue;
        this.#starters.set(event.jid, starter);
        const [minions, missing] = [true, false].map((is) => event.minions.filter((id) => accepted.has(id) === is));
        reply = dict({ jid: event.jid, minions, missing });
      }
    } finally {
      if (reply.get('jid') !== jid) this.#starters.delete(jid);
    }
    return dict({ enc: 'clear', load: reply });
  }

  #jobIn(load: Dict, settings: Dict): JobRequest {
    const given = JOB_FIELDS.filter((name) => truthy(settings.get(name)));
    const fields = dict({
      tgt: load.get('tgt'),
      tgt_type: load.get('tgt_type') ?? 'glob',
      delimiter: settings.get('delimiter'),
      fun: load.get('fun'),
      arg: load.get('arg'),
      timeout: new Float(this.parts.opts.get('timeout')),
      detach: true,
      extra: dict({ ret: load.get('ret') || undefined }).update(
        given.map((name) => [name, settings.get(name) ?? null]),
      ),
    });
    return JOB_REQUEST.read(fields, 'The request');
  }

  /** A client asks the minions about a long job by itself, which must not need a rule of its own. */
  #withOwnJob({ caller }: Starter, { arg: [jid] }: JobRequest): Caller {
    if (typeof jid !== 'string') return caller;
    const earlier = this.#starters.get(jid)?.caller;
    const same = earlier?.via === caller.via && earlier.eauth === caller.eauth && earlier.name === caller.name;
    return same ? { ...caller, ownJob: jid } : caller;
  }

  async #runner(request: ClientRequest): Promise<Value> {
    const starter = await this.#identify(request, request.load);
    // RunnerClient wraps both kinds of argument in `kwarg`. Salt's salt-run sends the same with more around it.
    const given = request.load.get('kwarg');
    const call = callIn('runner', request.load, given instanceof Dict ? given : new Dict());
    const { jid } = await this.parts.runs.start(starter.caller, call);
    this.#starters.set(jid, starter);
    return dict({ tag: `salt/run/${jid}`, jid });
  }

  async #wheel(request: ClientRequest): Promise<Value> {
    const { caller } = await this.#identify(request, request.load);
    const call = callIn('wheel', request.load, request.load);
    const { jid, value, success } = await (await this.parts.runs.start(caller, call, { awaited: true })).result;
    const tag = `salt/wheel/${jid}`;
    return dict({ tag, data: dict({ fun: `wheel.${call.fun}`, jid, tag, user: caller.user, return: value, success }) });
  }

  /** Salt's clients know a refusal here only by an empty reply. */
  async #session(find: () => Promise<VerifiedLogin>, refused: Value): Promise<Value> {
    try {
      const { token, name, eauth, groups, start, expires } = await find();
      const times = { start: new Float(start / 1000), expire: new Float(expires / 1000) };
      return dict({ ...times, name, eauth, token, groups: groups.length > 0 ? [...groups] : undefined });
    } catch (error) {
      if (!isExplained(error)) throw error;
      this.#noteRefusal(error);
      return refused;
    }
  }

  /** As in Salt, a token comes before a password, and both before the key, which a client always sends. */
  async #identify({ load, account }: ClientRequest, credentials: Dict): Promise<Starter> {
    const { acl, sessions } = this.parts;
    const holder = this.holderOf(textIn(load, 'key'));
    const proving = async (exception: string, prove: () => Promise<Caller>): Promise<Starter> => {
      const caller = await prove().catch((error) => {
        throw error instanceof DeniedError ? new NamedFailure(exception, error) : error;
      });
      acl.admit(caller);
      return { caller, uid: holder?.uid ?? (await account()) };
    };
    if (credentials.has('token')) {
      const token = textIn(credentials, 'token');
      return proving('TokenAuthenticationError', async () => callerOf(await sessions.resume(token)));
    }
    if (credentials.has('eauth')) {
      return proving('EauthAuthenticationError', async () => callerOf(await sessions.check(loginIn(credentials))));
    }
    return proving('UserAuthenticationError', async () => {
      if (!holder) throw new DeniedError('Authentication failure of type "user" occurred: the key is not known.');
      const { name, admin } = holder;
      if (!admin) return { user: name, via: 'publisher_acl', name };
      // The administrator's word is taken for being root or under sudo, as neither adds to their rights.
      const claimed = textIn(load, 'user');
      const sudo = /^sudo_([^\p{C}]{1,256})$/u.exec(claimed)?.[1];
      return acl.administrator(claimed === 'root' ? claimed : name, sudo);
    });
  }
}

export function failure(name: string, message: string): Dict {
  return dict({ error: dict({ name, message }) });
}

function textIn(fields: Dict, name: string): string {
  const value = fields.get(name);
  return typeof value === 'string' || typeof value === 'number' ? String(value) : '';
}

function loginIn(fields: Dict): Login {
  const [eauth, username, password] = [textIn(fields, 'eauth'), textIn(fields, 'username'), textIn(fields, 'password')];
  const life = numberOf(fields.get('token_expire'));
  return { eauth, username, password, expiresIn: life === undefined ? undefined : Number(life) };
}

/** Keyword arguments come in `kwarg`, as marked items of `arg`, or as fields of their own. */
function callIn(client: MasterCall['client'], load: Dict, fields: Dict): MasterCall {
  const { args, kwargs } = parseWireArgs(listOf(fields.get('arg') ?? null));
  const named = fields.get('kwarg') ?? null;
  if (named !== null && !(named instanceof Dict))
    throw new ArgumentError(`'kwarg' must be a mapping, not ${repr(named)}.`);
  kwargs.update([...fields].filter(([name]) => !ENVELOPE_FIELDS.includes(str(name)))).update(named ?? []);
  return MASTER_CALL.read(dict({ client, fun: load.get('fun'), arg: toWireArgs({ args, kwargs }) }), 'The request');
}
