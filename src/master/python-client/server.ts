import { chmod, readFile } from 'node:fs/promises';
import type { Socket } from 'node:net';
import { endianness } from 'node:os';
import type { LiveConfig } from '../../config/live.js';
import { ConfigError, errorCode } from '../../core/errors.js';
import { LossWatch } from '../../core/loss-watch.js';
import type { EventBus } from '../../protocol/events/bus.js';
import { eventSocketPaths } from '../../protocol/events/framing.js';
import { type EventView, framingSettings } from '../../protocol/events/readers.js';
import { serveEventReaders } from '../../protocol/events/sockets.js';
import { serverSettings } from '../../protocol/settings.js';
import type { DropCause, IncomingRequest, RequestHooks, Server } from '../../protocol/transport.js';
import { serveRequests } from '../../protocol/transports/tcp/request-server.js';
import { Dict, type Value } from '../../value/value.js';
import type { Acl } from '../operator/acl/authorise.js';
import { ClientCommands, type CommandParts, failure } from './commands.js';
import { ClientFiles, LOOPBACK, lastPort } from './files.js';

const MIB = 1024 * 1024;
/** No connection is ever trusted, so all of these hold for every caller. */
const LIMITS = {
  maxMessageBytes: 8 * MIB,
  envelopeLimits: { maxDepth: 64, maxItems: 100_000 },
  maxUnauthenticated: 256,
  handshakeMs: 300_000,
};
/** Salt's client can only say that its request timed out. */
const DROP_MESSAGES: Readonly<Partial<Record<DropCause, string>>> = {
  malformed: `Refused a Python client: its request is malformed, or is over ${LIMITS.maxMessageBytes / MIB} MiB.`,
  'too-many-strangers': "A Python client's connection was closed, as the port has too many.",
};
const MOST_IN_PROGRESS = 256;
const BYTES_IN_PROGRESS = 32 * MIB;
/** Results reach a client only as events, so they are trimmed only where Salt's reader would give up. */
const LARGEST_EVENT = 64 * MIB;
const JOB_TAG = /^salt\/(?:job|run)\/(\d+)\//;
const ESTABLISHED = '01';

interface PythonClientParts extends CommandParts {
  readonly config: LiveConfig;
  readonly bus: EventBus;
}

/** Opens the loopback port and the event socket of Salt's Python clients, and writes the config that leads to them. */
export async function servePythonClients(
  parts: PythonClientParts,
  defer: (close: () => Promise<void>) => void,
): Promise<void> {
  const { opts, config, log, acl, bus, refusals } = parts;
  let holderOf: ClientFiles['holderOf'] = () => undefined;
  const commands = new ClientCommands(parts, (key) => holderOf(key));
  const stopping = new AbortController();
  const server = await listen(parts, requestHook(commands, acl, stopping.signal));
  const files = new ClientFiles(config, acl, server.port);
  holderOf = (key) => files.holderOf(key);
  const losses = new LossWatch(log);
  defer(async () => {
    stopping.abort();
    await losses.close();
    await files.withdraw().finally(() => server.close());
  });
  const viewOf = (uid: number): EventView | undefined =>
    uid === 0 || uid === process.geteuid?.()
      ? undefined
      : ({ tag }) => commands.startedBy(uid, JOB_TAG.exec(tag)?.[1] ?? '');
  const { pub } = eventSocketPaths(files.sockDir);
  // This never goes back, as another user may be connecting at that moment.
  let othersMayRead = acl.rights.shared;
  defer(
    await serveEventReaders(pub, bus, {
      ...framingSettings(opts),
      log,
      maxEventBytes: Math.max(LARGEST_EVENT, opts.get('max_event_size')),
      readerBytes: LARGEST_EVENT + opts.get('event_buffer_size') * MIB,
      onSlowReader: () => refusals.note('slow-event-reader', 'A Python client fell behind the events and was dropped.'),
      get viewOf(): typeof viewOf | undefined {
        return othersMayRead ? viewOf : undefined;
      },
    }),
  );
  await files.write();
  config.onChange(async () => {
    await files.write();
    othersMayRead ||= acl.rights.shared;
    if (othersMayRead) await chmod(pub, 0o666);
  });
  for (const path of files.watched) losses.watch(path, () => files.write());
  log.info(`Salt's Python clients reach port ${server.port} through ${files.config}.`);
}

async function listen(
  { opts, log, refusals }: PythonClientParts,
  onRequest: RequestHooks['onRequest'],
): Promise<Server> {
  const onDrop = (cause: DropCause): void => refusals.note('python-client', DROP_MESSAGES[cause]);
  const hooks: RequestHooks = { log, onRequest, onDrop };
  const at = (port: number): Promise<Server> =>
    serveRequests({ host: LOOPBACK, port }, { ...serverSettings(opts), ...LIMITS }, hooks);
  const chosen = opts.get('python_client_port');
  const wanted = chosen || ((await lastPort(opts)) ?? 0);
  try {
    return await at(wanted);
  } catch (error) {
    if (!(error instanceof ConfigError)) throw error;
    if (!chosen) {
      log.warn(`Port ${wanted} is taken, so python_client moves to another. Restart the scripts that use it.`);
      return at(0);
    }
    const cause = errorCode(error.cause) === 'EADDRINUSE' ? `Port ${chosen} is already in use.` : error.message;
    throw new ConfigError(`python_client_port: ${cause}`, { cause: error });
  }
}

function requestHook(commands: ClientCommands, acl: Acl, signal: AbortSignal): RequestHooks['onRequest'] {
  const inProgress = { requests: 0, bytes: 0 };
  const answer = async ({ envelope, size, socket }: IncomingRequest): Promise<Value> => {
    const load = envelope instanceof Dict && envelope.get('enc') === 'clear' ? envelope.get('load') : undefined;
    if (!(load instanceof Dict)) return failure('SaltInvocationError', "This port is for Salt's Python clients only.");
    if (inProgress.requests >= MOST_IN_PROGRESS || inProgress.bytes + size > BYTES_IN_PROGRESS) {
      return failure('SaltMasterError', 'Too many requests of Python clients are in progress. Try again.');
    }
    inProgress.requests++;
    inProgress.bytes += size;
    const account = async (): Promise<number | undefined> =>
      acl.rights.shared && socket ? accountOf(socket) : undefined;
    return commands.answer({ load, signal, account }).finally(() => {
      inProgress.requests--;
      inProgress.bytes -= size;
    });
  };
  return (request) => void answer(request).then(request.reply);
}

/** Returns the user who made the other end of a loopback connection, from the kernel's table. */
async function accountOf({ localAddress, localPort, remoteAddress, remotePort }: Socket): Promise<number | undefined> {
  const [theirs, ours] = [inKernelForm(remoteAddress, remotePort), inKernelForm(localAddress, localPort)];
  const table = await readFile('/proc/net/tcp', 'latin1').catch(() => '');
  const uid = new RegExp(` ${theirs} ${ours} ${ESTABLISHED} \\S+ \\S+ \\S+ +(\\d+) `).exec(table)?.[1];
  return uid === undefined ? undefined : Number(uid);
}

function inKernelForm(address = '', port = 0): string {
  const bytes = Buffer.from(address.split('.').map(Number));
  const host = (endianness() === 'LE' ? bytes.reverse() : bytes).toString('hex');
  return `${host}:${port.toString(16).padStart(4, '0')}`.toUpperCase();
}
