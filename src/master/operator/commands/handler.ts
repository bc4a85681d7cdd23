import type { Awaitable } from '../../../core/awaitable.js';
import type { OperatorCommand, OperatorStream } from '../../../plugin/fleet.js';
import { type Dict, dict } from '../../../value/value.js';
import { type Caller, refusal } from '../../jobs/caller.js';

/** Answers one command for one kind of caller. It checks the body, and yields the replies as they go on the socket. */
export interface Handler<Who = Caller> {
  readonly name: string;
  answer(who: Who, body: Dict, signal: AbortSignal): AsyncIterable<Dict>;
}

export function replyTo<Request, Reply, Who = Caller>(
  { name, request, reply }: OperatorCommand<Request, Reply>,
  handle: (request: Request, who: Who) => Awaitable<NoInfer<Reply>>,
): Handler<Who> {
  return {
    name,
    async *answer(who, body): AsyncGenerator<Dict> {
      yield dict({ value: reply.write(await handle(request.read(body, name), who)) ?? null });
    },
  };
}

export function streamTo<Request, Item, Who = Caller>(
  { name, request, item }: OperatorStream<Request, Item>,
  handle: (request: Request, who: Who, signal: AbortSignal) => AsyncIterable<NoInfer<Item>>,
): Handler<Who> {
  return {
    name,
    async *answer(who, body, signal): AsyncGenerator<Dict> {
      for await (const next of handle(request.read(body, name), who, signal))
        yield dict({ item: item.write(next) ?? null });
    },
  };
}

/** `action` completes the sentence "Only the master's administrator may". */
export function forAdministrator(action: string, ...handlers: Handler[]): Handler[] {
  return handlers.map(({ name, answer }) => ({
    name,
    answer: (caller, body, signal) => {
      if (caller.via !== 'admin') throw refusal(`only the master's administrator may ${action}`);
      return answer(caller, body, signal);
    },
  }));
}
