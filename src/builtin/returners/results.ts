import { messageOf } from '../../core/errors.js';
import type { Logger } from '../../core/logger.js';
import type { Context } from '../../plugin/context.js';
import { OWN_JOB_FIELD } from '../../protocol/extensions.js';
import { Dict } from '../../value/value.js';
import { ReturnerQueue, withinTime } from './queue.js';
import type { ReturnerHost } from './returner.js';
import { loadReturner, returnerNames, settingsOf } from './table.js';

async function write(name: string, job: Dict, fields: Dict, host: ReturnerHost): Promise<void> {
  const returner = await loadReturner(name);
  const result = new Dict(fields).set('id', host.opts.get('id')).set('jid', job.get('jid') ?? null);
  result.delete(OWN_JOB_FIELD);
  // `ret_kwargs` may hold a password, so unlike Salt's this copy leaves them out.
  if (job.has('ret_config')) result.set('ret_config', job.get('ret_config') ?? null);
  await returner.writeResult(result, settingsOf(returner, host, job), host);
}

/** Gives a result to the returners in the job's `ret`, with one try each, from a process that is about to end. */
export async function returnNow(job: Dict, fields: Dict, host: ReturnerHost & Pick<Context, 'log'>): Promise<boolean> {
  const tries = returnerNames(job.get('ret')).map((name) =>
    withinTime(host.signal, (signal) => write(name, job, fields, { ...host, signal })).then(
      () => true,
      (error) => host.log.error(`The returner '${name}' failed: ${messageOf(error)}`),
    ),
  );
  return (await Promise.all(tries)).every(Boolean);
}

/** A daemon's results on their way to returners. Each returner has a queue of its own, so a slow one delays no other. */
export class ResultReturners {
  readonly #queues = new Map<string, ReturnerQueue>();

  constructor(private readonly log: Logger) {}

  async add(job: Dict, fields: Dict, hostFor: (signal: AbortSignal) => ReturnerHost): Promise<void> {
    for (const name of returnerNames(job.get('ret'))) {
      try {
        await loadReturner(name);
        const queue = this.#queues.get(name) ?? new ReturnerQueue(name, this.log);
        this.#queues.set(name, queue);
        queue.add(fields, async (results, signal) => {
          for (const result of results) await write(name, job, result, hostFor(signal));
        });
      } catch (error) {
        this.log.error(`Job ${job.get('jid')}: ${messageOf(error)}`);
      }
    }
  }

  async close(): Promise<void> {
    await Promise.all(Array.from(this.#queues.values(), (queue) => queue.close()));
  }
}
