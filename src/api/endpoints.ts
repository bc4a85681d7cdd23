import { connectToMaster } from '../client/connect.js';
import { logIn, logOut, type SignedIn } from '../client/login.js';
import { ArgumentError } from '../core/errors.js';
import { isJid } from '../core/jid.js';
import type { MasterCall } from '../plugin/fleet.js';
import { toWireArgs } from '../plugin/wire-args.js';
import { FIRE_HOOK } from '../protocol/operator/commands.js';
import { str } from '../value/repr.js';
import { Dict, dict, Float, truthy, type Value } from '../value/value.js';
import { clientNames, enabledClient } from './clients.js';
import { streamEvents } from './events.js';
import { HttpError } from './http-error.js';
import { keyArchive } from './key-archive.js';
import { awaitCall } from './master-clients.js';
import { addressOf, type Visit } from './request.js';
import type { ApiSettings } from './settings.js';

/** These fields say who runs a command and how, so they never reach a function, a job's record or an event. */
const ENVELOPE_FIELDS = ['client', 'eauth', 'username', 'password', 'token', 'token_expire'];
const SECRET_HEADERS = ['x-auth-token', 'cookie'];

export type Endpoint = {
  readonly method: 'GET' | 'HEAD' | 'POST';
  readonly path: string;
  /** Whether the path may go on, as in `/jobs/<jid>`. */
  readonly tail?: boolean;
} & (
  | { /** Gives data, to be sent as the Accept header asks. */ readonly answer: (visit: Visit) => Promise<Value> }
  | { /** Sends its own kind of response. */ readonly respond: (visit: Visit) => Promise<undefined> }
);

export function endpoints({ enable_sessions, webhook_url }: ApiSettings): Endpoint[] {
  const withSessions: Endpoint[] = [
    { method: 'GET', path: '/login', answer: askToLogIn },
    { method: 'POST', path: '/login', answer: login },
    { method: 'POST', path: '/logout', answer: logout },
    { method: 'GET', path: '/minions', tail: true, answer: listMinions },
    { method: 'POST', path: '/minions', answer: startJobs },
    { method: 'GET', path: '/jobs', tail: true, answer: lookUpJobs },
  ];
  return [
    ...(enable_sessions ? withSessions : []),
    { method: 'GET', path: '', answer: welcome },
    { method: 'HEAD', path: '', answer: welcome },
    { method: 'GET', path: '/run', answer: welcome },
    { method: 'POST', path: '', answer: runInSession },
    { method: 'POST', path: '/run', answer: runWithCredentials },
    { method: 'POST', path: '/token', answer: makeTokens },
    { method: 'GET', path: '/keys', tail: true, answer: listKeys },
    { method: 'POST', path: '/keys', respond: makeKeys },
    { method: 'GET', path: '/events', respond: streamEvents },
    { method: 'POST', path: webhook_url, tail: true, answer: fireHook },
  ];
}

function inSeconds(milliseconds: number): Float {
  return new Float(milliseconds / 1000);
}

function withoutEnvelope(command: Dict): Dict {
  // Some languages write an empty mapping as a list.
  const isKept = (name: string, value: Value): boolean =>
    !ENVELOPE_FIELDS.includes(name) && (name !== 'kwarg' || truthy(value));
  return new Dict([...command].filter(([name, value]) => isKept(str(name), value)));
}

/**
 * Runs the commands in order, and none unless all of their clients are enabled. Without a `user`, each names its own.
 */
async function runCommands(visit: Visit, commands: readonly Dict[], user?: SignedIn): Promise<Value[]> {
  const tasks = commands.map((command) => {
    const client = enabledClient(str(command.get('client') ?? null), visit.parts.opts);
    const run = (who: SignedIn): Promise<Value[]> => client(withoutEnvelope(command), visit.scope(who));
    return () => (user ? run(user) : visit.asUserIn(command, run));
  });
  const answers: Value[][] = [];
  for (const task of tasks) answers.push(await task());
  return answers.flat();
}

/** Calls the one function on the master that an endpoint stands for. Its failure is the request's. */
async function callFor(visit: Visit, user: SignedIn, call: Omit<MasterCall, 'arg'>, kwargs: Dict): Promise<Dict> {
  enabledClient(call.client, visit.parts.opts);
  const { value } = await awaitCall({ ...call, arg: toWireArgs({ args: [], kwargs }) }, visit.scope(user));
  if (value instanceof Dict) return value;
  throw new ArgumentError(str(value));
}

async function welcome(): Promise<Value> {
  return dict({ return: 'Welcome', clients: clientNames() });
}

async function askToLogIn({ reply }: Visit): Promise<Value> {
  reply.header('WWW-Authenticate', 'Session');
  return dict({ status: null, return: 'Please log in' });
}

async function login(visit: Visit): Promise<Value> {
  const { data } = visit.body();
  const fields = Array.isArray(data) ? data[0] : data;
  const { session } = await logIn(visit.parts.opts, visit.loginIn(fields instanceof Dict ? fields : undefined));
  const { token, name, eauth, start, expires, perms } = session;
  visit.reply.header('X-Auth-Token', token);
  visit.setCookie(token, (expires - start) / 1000);
  const times = { expire: inSeconds(expires), start: inSeconds(start) };
  return dict({ return: [dict({ token, ...times, user: name, eauth, perms: [...perms] })] });
}

async function logout(visit: Visit): Promise<Value> {
  await logOut(await visit.user());
  visit.setCookie('', 0);
  return dict({ return: 'Your token has been cleared' });
}

async function makeTokens(visit: Visit): Promise<Value> {
  const tokens: Value[] = [];
  for (const fields of visit.commands()) {
    const { start, expires, name, eauth, token } = (await logIn(visit.parts.opts, visit.loginIn(fields))).session;
    tokens.push(dict({ start: inSeconds(start), expire: inSeconds(expires), name, eauth, token }));
  }
  return tokens;
}

async function runInSession(visit: Visit): Promise<Value> {
  const user = await visit.user();
  return dict({ return: await runCommands(visit, visit.commands(), user) });
}

async function runWithCredentials(visit: Visit): Promise<Value> {
  return dict({ return: await runCommands(visit, visit.commands()) });
}

async function listMinions(visit: Visit): Promise<Value> {
  const command = dict({ client: 'local', tgt: visit.tail || '*', fun: 'grains.items' });
  return dict({ return: await runCommands(visit, [command], await visit.user()) });
}

async function startJobs(visit: Visit): Promise<Value> {
  const user = await visit.user();
  const commands = visit.commands().map((command) => command.set('client', 'local_async'));
  const started = await runCommands(visit, commands, user);
  const jids = started.flatMap((job) => (job instanceof Dict && job.has('jid') ? [str(job.get('jid') ?? '')] : []));
  const jobs = jids.map((jid) => dict({ href: `${visit.parts.settings.root_prefix}/jobs/${jid}` }));
  visit.reply.status(202);
  return dict({ return: started, _links: dict({ jobs }) });
}

async function lookUpJobs(visit: Visit): Promise<Value> {
  const [user, jid] = [await visit.user(), visit.tail];
  if (!jid) return dict({ return: [await callFor(visit, user, { client: 'runner', fun: 'jobs.list_jobs' }, dict())] });
  if (!isJid(jid)) throw new ArgumentError('A job ID has 20 digits.');
  const info = await callFor(visit, user, { client: 'runner', fun: 'jobs.list_job' }, dict({ jid }));
  const results = info.get('Result');
  const returns = Array.from(results instanceof Dict ? results : [], ([id, result]): [Value, Value] => [
    id,
    result instanceof Dict ? (result.get('return') ?? null) : result,
  ]);
  return dict({ info: [info], return: [new Dict(returns)] });
}

async function listKeys(visit: Visit): Promise<Value> {
  const [fun, kwargs] = visit.tail ? ['key.finger', dict({ match: visit.tail })] : ['key.list_all', dict()];
  return dict({ return: await callFor(visit, await visit.user(), { client: 'wheel', fun }, kwargs) });
}

async function makeKeys(visit: Visit): Promise<undefined> {
  const [command = new Dict()] = visit.commands();
  const [kwargs, id] = [withoutEnvelope(command), command.get('mid') ?? command.get('id_')];
  kwargs.delete('mid');
  const generate = (user: SignedIn): Promise<Dict> => {
    if (id === undefined) throw new ArgumentError("Give the minion's ID as 'mid'.");
    // A form can only send text, and 'False' is true to Python.
    if (/^(false|no|0)$/i.test(str(kwargs.get('force') ?? null))) kwargs.delete('force');
    return callFor(visit, user, { client: 'wheel', fun: 'key.gen_accept' }, kwargs.set('id_', id));
  };
  const namesUser = command.has('token') || command.has('eauth');
  const pair = await (namesUser ? visit.asUserIn(command, generate) : generate(await visit.user()));
  if (pair.size === 0) throw new HttpError(409, "That minion already has a key. Set 'force' to replace it.");
  const name = str(id ?? '').replace(/[^\w.-]/g, '_');
  await visit.reply
    .type('application/x-tar')
    .header('Content-Disposition', `attachment; filename="saltkeys-${name}.tar"`)
    .send(keyArchive(str(pair.get('pub') ?? ''), str(pair.get('priv') ?? '')));
  return undefined;
}

async function fireHook(visit: Visit): Promise<Value> {
  const { opts, settings } = visit.parts;
  const fleet = settings.webhook_disable_auth
    ? await connectToMaster(opts, { guest: true })
    : (await visit.user()).fleet;
  const { text, data } = visit.body();
  const event = dict({ body: text, post: truthy(data) ? data : new Dict(), headers: publicHeaders(visit) });
  await fleet.ask(FIRE_HOOK, { path: visit.tail, data: event });
  return dict({ success: true });
}

/**
 * Headers are spelt as CherryPy spells them, since reactors look them up by name. Anyone who can log in may read the
 * event.
 */
function publicHeaders({ request }: Visit): Dict {
  const headers = Object.entries(request.headers)
    .filter(([name]) => !SECRET_HEADERS.includes(name))
    .map(([name, value = '']): [string, string] => [
      name.replace(/(?<![a-z])[a-z]/g, (letter) => letter.toUpperCase()),
      String(value),
    ]);
  return new Dict(headers).set('Remote-Addr', addressOf(request));
}
