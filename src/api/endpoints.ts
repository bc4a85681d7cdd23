import type { FastifyReply } from 'fastify';
import { connectToMaster } from '../client/connect.js';
import { type LoggedIn, logIn, logOut } from '../client/login.js';
import { ArgumentError } from '../core/errors.js';
import { isJid } from '../core/jid.js';
import type { MasterCall } from '../plugin/fleet.js';
import { toWireArgs } from '../plugin/wire-args.js';
import { FIRE_HOOK } from '../protocol/operator/commands.js';
import { str } from '../value/repr.js';
import { Dict, dict, Float, truthy, type Value } from '../value/value.js';
import { clientNames, enabledClient } from './clients.js';
import { streamEvents } from './events.js';
import { sendFile, sendFrom } from './files.js';
import { HttpError } from './http-error.js';
import { keyArchive } from './key-archive.js';
import { awaitCall } from './master-clients.js';
import { type ApiRequest, addressOf } from './request.js';
import type { ApiSettings } from './settings.js';

/** These fields say who runs a command and how, so they never reach a function, a job's record or an event. */
const ENVELOPE_FIELDS = ['client', 'eauth', 'username', 'password', 'token', 'token_expire'];
const SECRET_HEADERS = ['x-auth-token', 'cookie', 'authorization', 'proxy-authorization'];

/** `answer` returns data, which is sent as the Accept header asks. `respond` sends its own kind of response. */
export type ApiEndpoint = {
  readonly method: 'GET' | 'HEAD' | 'POST';
  readonly path: string;
  /** The key of `rest_cherrypy` that chose the path. */
  readonly key?: string;
  /** Whether the path may go on, as in `/jobs/<jid>`. */
  readonly tail?: boolean;
} & (
  | { readonly answer: (request: ApiRequest) => Promise<Value> }
  | { readonly respond: (request: ApiRequest) => Promise<FastifyReply | undefined> }
);

export function endpoints(settings: ApiSettings): ApiEndpoint[] {
  const { enable_sessions, webhook_url } = settings;
  const withSessions: ApiEndpoint[] = [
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
    { method: 'GET', path: '/stats', answer: stats },
    { method: 'POST', path: webhook_url, key: 'webhook_url', tail: true, answer: fireHook },
    ...fileEndpoints(settings),
  ];
}

function fileEndpoints({ app, app_path, static: folder, static_path, favicon }: ApiSettings): ApiEndpoint[] {
  return (['GET', 'HEAD'] as const).flatMap((method) => {
    const found: ApiEndpoint[] = [];
    if (app) found.push({ method, path: app_path, key: 'app_path', tail: true, respond: (to) => sendFile(to, app) });
    if (folder) {
      found.push({ method, path: static_path, key: 'static_path', tail: true, respond: (to) => sendFrom(to, folder) });
    }
    if (favicon) found.push({ method, path: '/favicon.ico', key: 'favicon', respond: (to) => sendFile(to, favicon) });
    return found;
  });
}

function inSeconds(milliseconds: number): Float {
  return new Float(milliseconds / 1000);
}

function withoutEnvelope(command: Dict): Dict {
  // Some languages write an empty mapping as a list.
  const isPassedOn = (name: string, value: Value): boolean =>
    !ENVELOPE_FIELDS.includes(name) && (name !== 'kwarg' || truthy(value));
  return new Dict([...command].filter(([name, value]) => isPassedOn(str(name), value)));
}

/**
 * Runs the commands in order, and none unless all of their clients are enabled. Without a `user`, each names its own.
 */
async function runCommands(request: ApiRequest, commands: readonly Dict[], user?: LoggedIn): Promise<Value[]> {
  const tasks = commands.map((command) => {
    const client = enabledClient(str(command.get('client') ?? null), request.parts.opts);
    const run = (who: LoggedIn): Promise<Value[]> => client(withoutEnvelope(command), request.scope(who));
    return () => (user ? run(user) : request.asUserIn(command, run));
  });
  const answers: Value[][] = [];
  for (const task of tasks) answers.push(await task());
  return answers.flat();
}

/** Calls the one function on the master that an endpoint stands for. Its failure is the request's. */
async function callFor(
  request: ApiRequest,
  user: LoggedIn,
  call: Omit<MasterCall, 'arg'>,
  kwargs: Dict,
): Promise<Dict> {
  enabledClient(call.client, request.parts.opts);
  const { value } = await awaitCall({ ...call, arg: toWireArgs({ args: [], kwargs }) }, request.scope(user));
  if (value instanceof Dict) return value;
  throw new ArgumentError(str(value));
}

async function welcome(): Promise<Value> {
  return dict({ return: 'Welcome', clients: clientNames() });
}

/** This is Salt's answer while it collects no figures. Web applications call it to see whether their session lives. */
async function stats(request: ApiRequest): Promise<Value> {
  if (!request.parts.settings.stats_disable_auth) await request.user();
  return dict();
}

async function askToLogIn({ reply }: ApiRequest): Promise<Value> {
  reply.header('WWW-Authenticate', 'Session');
  return dict({ status: null, return: 'Please log in' });
}

async function login(request: ApiRequest): Promise<Value> {
  const { data } = request.body();
  const fields = Array.isArray(data) ? data[0] : data;
  const { session } = await logIn(request.parts.opts, request.loginIn(fields instanceof Dict ? fields : undefined));
  const { token, name, eauth, start, expires, perms } = session;
  request.reply.header('X-Auth-Token', token);
  request.setCookie(token, (expires - start) / 1000);
  const times = { expire: inSeconds(expires), start: inSeconds(start) };
  return dict({ return: [dict({ token, ...times, user: name, eauth, perms: [...perms] })] });
}

async function logout(request: ApiRequest): Promise<Value> {
  await logOut(await request.user());
  request.setCookie('', 0);
  return dict({ return: 'Your token has been cleared' });
}

async function makeTokens(request: ApiRequest): Promise<Value> {
  const tokens: Value[] = [];
  for (const fields of request.commands()) {
    const { start, expires, name, eauth, token } = (await logIn(request.parts.opts, request.loginIn(fields))).session;
    tokens.push(dict({ start: inSeconds(start), expire: inSeconds(expires), name, eauth, token }));
  }
  return tokens;
}

async function runInSession(request: ApiRequest): Promise<Value> {
  const user = await request.user();
  return dict({ return: await runCommands(request, request.commands(), user) });
}

async function runWithCredentials(request: ApiRequest): Promise<Value> {
  return dict({ return: await runCommands(request, request.commands()) });
}

async function listMinions(request: ApiRequest): Promise<Value> {
  const command = dict({ client: 'local', tgt: request.tail || '*', fun: 'grains.items' });
  return dict({ return: await runCommands(request, [command], await request.user()) });
}

async function startJobs(request: ApiRequest): Promise<Value> {
  const user = await request.user();
  const commands = request.commands().map((command) => command.set('client', 'local_async'));
  const started = await runCommands(request, commands, user);
  const jids = started.flatMap((job) => (job instanceof Dict && job.has('jid') ? [str(job.get('jid') ?? '')] : []));
  const jobs = jids.map((jid) => dict({ href: `${request.parts.settings.root_prefix}/jobs/${jid}` }));
  request.reply.status(202);
  return dict({ return: started, _links: dict({ jobs }) });
}

async function lookUpJobs(request: ApiRequest): Promise<Value> {
  const [user, jid] = [await request.user(), request.tail];
  if (!jid)
    return dict({ return: [await callFor(request, user, { client: 'runner', fun: 'jobs.list_jobs' }, dict())] });
  if (!isJid(jid)) throw new ArgumentError('A job ID has 20 digits.');
  const info = await callFor(request, user, { client: 'runner', fun: 'jobs.list_job' }, dict({ jid }));
  const results = info.get('Result');
  const returns = Array.from(results instanceof Dict ? results : [], ([id, result]): [Value, Value] => [
    id,
    result instanceof Dict ? (result.get('return') ?? null) : result,
  ]);
  return dict({ info: [info], return: [new Dict(returns)] });
}

async function listKeys(request: ApiRequest): Promise<Value> {
  const [fun, kwargs] = request.tail ? ['key.finger', dict({ match: request.tail })] : ['key.list_all', dict()];
  return dict({ return: await callFor(request, await request.user(), { client: 'wheel', fun }, kwargs) });
}

async function makeKeys(request: ApiRequest): Promise<undefined> {
  const [command = new Dict()] = request.commands();
  const [kwargs, id] = [withoutEnvelope(command), command.get('mid') ?? command.get('id_')];
  kwargs.delete('mid');
  const generate = (user: LoggedIn): Promise<Dict> => {
    if (id === undefined) throw new ArgumentError("Give the minion's ID as 'mid'.");
    // A form can only send text, and 'False' is true to Python.
    if (/^(false|no|0)$/i.test(str(kwargs.get('force') ?? null))) kwargs.delete('force');
    return callFor(request, user, { client: 'wheel', fun: 'key.gen_accept' }, kwargs.set('id_', id));
  };
  const namesUser = command.has('token') || command.has('eauth');
  const pair = await (namesUser ? request.asUserIn(command, generate) : generate(await request.user()));
  if (pair.size === 0) throw new HttpError(409, "That minion already has a key. Set 'force' to replace it.");
  const name = str(id ?? '').replace(/[^\w.-]/g, '_');
  await request.reply
    .type('application/x-tar')
    .header('Content-Disposition', `attachment; filename="saltkeys-${name}.tar"`)
    .send(keyArchive(str(pair.get('pub') ?? ''), str(pair.get('priv') ?? '')));
  return undefined;
}

async function fireHook(request: ApiRequest): Promise<Value> {
  const { opts, settings } = request.parts;
  const fleet = settings.webhook_disable_auth
    ? await connectToMaster(opts, { guest: true })
    : (await request.user()).fleet;
  const { text, data } = request.body();
  const event = dict({ body: text, post: truthy(data) ? data : new Dict(), headers: publicHeaders(request) });
  await fleet.ask(FIRE_HOOK, { path: request.tail, data: event });
  return dict({ success: true });
}

/** Headers are spelt as CherryPy spells them, since reactors look them up by name. Other users may read the event. */
function publicHeaders({ raw }: ApiRequest): Dict {
  const headers = Object.entries(raw.headers)
    .filter(([name]) => !SECRET_HEADERS.includes(name))
    .map(([name, value = '']): [string, string] => [
      name.replace(/(?<![a-z])[a-z]/g, (letter) => letter.toUpperCase()),
      String(value),
    ]);
  return new Dict(headers).set('Remote-Addr', addressOf(raw));
}
