import { messageOf, UnavailableError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { OWN_JOB_FIELD } from '../../protocol/extensions.js';
import type { PluginHost } from '../../tree/extensions/supervised/supervisor.js';
import { Dict, dict } from '../../value/value.js';
import { Outlet } from './outlet.js';
import { pluginReturner } from './plugin.js';
import { withinTime } from './queue.js';
import type { Returner, ReturnerHost } from './returner.js';
import { builtinReturner, disabledFault, returnerFault, returnerNames, settingsOf } from './table.js';

async function write(returner: Returner, job: Dict, fields: Dict, host: ReturnerHost): Promise<void> {
  const result = new Dict(fields).set('id', host.opts.get('id')).set('jid', job.get('jid') ?? null);
  result.delete(OWN_JOB_FIELD);
  // `ret_kwargs` may hold a password, so unlike Salt's this copy leaves them out.
  if (job.has('ret_config')) result.set('ret_config', job.get('ret_config') ?? null);
  await returner.writeResult(result, settingsOf(returner, host, job), host, job);
}

async function returnerHere(name: string, ctx: Context): Promise<Returner> {
  const disabled = disabledFault(name, ctx);
  if (disabled) throw new UnavailableError(disabled);
  const builtin = await builtinReturner(name, ctx);
  if (builtin) return builtin;
  const { loadPlugin, openedHere } = await import('../../tree/extensions/supervised/opened.js');
  return pluginReturner(openedHere(await loadPlugin('returners', name, ctx), ctx));
}

/** Gives a result to the returners in the job's `ret`, with one try each, from a process that is about to end. */
export async function returnNow(job: Dict, fields: Dict, base: Context): Promise<boolean> {
  const tries = returnerNames(job.get('ret')).map((name) =>
    withinTime(base.signal, async (signal) => {
      const ctx = base.derive({ signal });
      await write(await returnerHere(name, ctx), job, fields, ctx);
    }).then(
      () => true,
      (error) => base.log.error(`The returner '${name}' failed: ${messageOf(error)}`),
    ),
  );
  return (await Promise.all(tries)).every(Boolean);
}

type HostFor = (signal: AbortSignal) => ReturnerHost;

/** The job and its result come back out of the queue's entry. A closure over them would hold memory that is not counted. */
function entryWriter(hostFor: HostFor): Parameters<Outlet['feed']>[0] {
  return async (returner, entries, signal) => {
    for (const entry of entries)
      await write(returner, entry.get('job') as Dict, entry.get('fields') as Dict, hostFor(signal));
  };
}

/** A daemon's results on their way to returners. Each returner has a queue of its own, so a slow one delays no other. */
export class ResultReturners {
  readonly #outlets = new Map<string, Outlet>();
  /** A name that nobody has gets no queue. The look-ups take turns, so that results keep their order. */
  #lookUps: Promise<unknown> = Promise.resolve();

  constructor(private readonly host: PluginHost) {}

  add(job: Dict, fields: Dict, hostFor: HostFor): void {
    for (const name of returnerNames(job.get('ret'))) {
      const enqueue = async (): Promise<void> =>
        (await this.#outlet(name)).feed(entryWriter(hostFor))(dict({ job, fields }));
      this.#lookUps = this.#lookUps
        .then(enqueue)
        .catch((error) => this.host.log.error(`Job ${job.get('jid')}: ${messageOf(error)}`));
    }
  }

  async close(): Promise<void> {
    await this.#lookUps;
    await Promise.all(Array.from(this.#outlets.values(), (outlet) => outlet.close()));
  }

  async #outlet(name: string): Promise<Outlet> {
    const known = this.#outlets.get(name);
    if (known) return known;
    const fault = await returnerFault(name, this.host);
    if (fault) throw new UnavailableError(fault);
    const outlet = new Outlet(name, this.host);
    this.#outlets.set(name, outlet);
    return outlet;
  }
}
