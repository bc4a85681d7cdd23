import { loadGrains } from '../builtin/grains/core/load.js';
import { Backoff } from '../core/backoff.js';
import { messageOf, SaltError } from '../core/errors.js';
import { onAbort } from '../core/lifecycle.js';
import type { AskDaemon, Context } from '../plugin/context.js';
import { pack } from '../protocol/codec.js';
import { askDaemon } from '../protocol/events/daemon.js';
import type { Acknowledgement } from '../protocol/extensions.js';
import { LinkError } from '../protocol/transport.js';
import type { Host } from '../runtime/local.js';
import { type FunctionCall, type FunctionResult, runFunction } from '../runtime/run-function.js';
import { type Dict, dict, type Value } from '../value/value.js';
import { jobContext } from './jobs/execute.js';
import { resultOf } from './jobs/job.js';
import { RunningJobs } from './jobs/running.js';
import { Channel } from './link/channel.js';
import { loadIdentity } from './link/identity.js';
import { configuredMasters } from './link/masters.js';
import { fetchDefaultPillar } from './link/pillar.js';
import { ReturnSender } from './link/return-sender.js';

export interface OwnCall extends FunctionCall {
  readonly jid: string;
  readonly metadata?: Value;
  /** This is called once the master has the result, and gives the result to show. */
  readonly finish?: (result: FunctionResult, ctx: Context) => Promise<FunctionResult>;
}

/** Runs `salt-call`'s function with the files and pillar of the first master that lets this minion in. */
export async function callThroughMaster(host: Host, call: OwnCall): Promise<FunctionResult> {
  const { jid, fun, arg, metadata, finish } = call;
  const { opts, log, signal } = host;
  const grains = await loadGrains(opts, log);
  const channel = await signInToAny(host, grains);
  const release = onAbort(signal, () => channel.close());
  const running = new RunningJobs(opts, log);
  try {
    const pillar = await fetchDefaultPillar(host, channel, grains);
    const load = dict({ jid, fun, arg: [...arg], tgt: 'salt-call', metadata });
    running.add(jid, { load, pid: process.pid, stage: 'process' });
    const ask: AskDaemon = (question, body) => askDaemon(opts, question, body, signal);
    const ctx = jobContext({ host, grains, pillar, master: channel, running, askDaemon: ask }, jid);
    const result = await runFunction(ctx.derive({ job: { ...ctx.job, fun } }), fun, arg);
    if (!result.failure && !opts.get('no_return_event')) {
      await report(host, channel, jid, resultOf(load, result).set('jid', 'req'));
    }
    return (await finish?.(result, ctx)) ?? result;
  } finally {
    running.remove(jid);
    release();
    channel.close();
  }
}

async function report({ opts, log, signal }: Host, channel: Channel, jid: string, fields: Dict): Promise<void> {
  const backoff = new Backoff(500, 3000);
  const send = (sender: ReturnSender, triesLeft: number): Promise<Acknowledgement> =>
    sender.send(channel, fields, signal).catch(async (error) => {
      if (triesLeft <= 1 || !(error instanceof LinkError) || !sender.resumesWith(channel)) throw error;
      await backoff.wait(signal);
      return send(sender, triesLeft - 1);
    });
  try {
    const sender = new ReturnSender(jid, pack(fields).length);
    const { outcome, reason } = await send(sender, opts.get('request_channel_tries'));
    if (outcome !== 'stored') log.warn(`The master did not store this result: ${reason}`);
  } catch (error) {
    log.warn(`The master was not told of this result: ${messageOf(error)}`);
  }
}

async function signInToAny({ opts, log, signal }: Host, grains: Dict): Promise<Channel> {
  const masters = configuredMasters(opts);
  const identity = await loadIdentity(opts);
  const failures: string[] = [];
  for (const master of masters) {
    const channel = new Channel({ opts, identity, master, grains: () => grains, log });
    const release = onAbort(signal, () => channel.close());
    try {
      await channel.signIn();
      return channel;
    } catch (error) {
      channel.close();
      signal.throwIfAborted();
      if (!(error instanceof SaltError)) throw error;
      const advice = error instanceof LinkError ? '. To work without a master, use --local.' : '';
      failures.push(`Cannot sign in to the master at ${master.name}: ${error.message}${advice}`);
    } finally {
      release();
    }
  }
  throw new SaltError(failures.join('\n'));
}
