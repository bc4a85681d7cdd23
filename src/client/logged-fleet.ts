import { type Logger, since } from '../core/logger.js';
import type { Fleet, JobEvent } from '../plugin/fleet.js';

/** The same client, which at the debug level logs each request to the master, without its arguments or its answer. */
export function loggedFleet(fleet: Fleet, log: Logger): Fleet {
  const write = log.at('debug');
  if (!write) return fleet;
  const timed = async <T>(request: string, answer: Promise<T>): Promise<T> => {
    const started = performance.now();
    return answer.finally(() => write(`Asked the master ${request} in ${since(started)}`));
  };
  return {
    async *run(request, signal): AsyncGenerator<JobEvent> {
      const started = performance.now();
      write(`Asking the master to publish ${request.fun}`);
      for await (const event of fleet.run(request, signal)) {
        if (event.type !== 'progress') write(`${describe(event)} after ${since(started)}`);
        yield event;
      }
    },
    ask: (command, request) => timed(`for ${command.name}`, fleet.ask(command, request)),
    call: (call, signal) => timed(`to run ${call.fun}`, fleet.call(call, signal)),
    start: (call) => timed(`to start ${call.fun}`, fleet.start(call)),
    follow: (tag, signal) => timed('for its events', fleet.follow(tag, signal)),
    fire: (tag, data) => timed('to fire an event', fleet.fire(tag, data)),
  };
}

function describe(event: Exclude<JobEvent, { type: 'progress' }>): string {
  if (event.type === 'return') return `${event.id} returned with status ${event.retcode}`;
  if (event.type === 'silent') return `${event.id} gave no result (${event.cause})`;
  return event.jid === undefined ? 'No minion matched' : `Job ${event.jid} went to ${event.minions.length} minions`;
}
