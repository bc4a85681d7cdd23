import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { type Dict, truthy, type Value } from '../../value/value.js';

/** One service, reached through the `service` functions so that a tree's own provider serves the states too. */
export class Service {
  constructor(
    readonly ctx: Context,
    readonly name: string,
  ) {}

  async is(question: 'available' | 'enabled' | 'masked' | 'offline' | 'status', ...args: Value[]): Promise<boolean> {
    const fun = `service.${question}`;
    if (question === 'offline' && !(await this.ctx.catalog.functions.find(fun))) return false;
    return truthy(await this.ctx.call(fun, [this.name, ...args]));
  }

  /** Gives undefined if it worked, and otherwise whatever is known of the reason. */
  async attempt(verb: string, options?: Dict): Promise<string | undefined> {
    try {
      return truthy(await this.ctx.call(`service.${verb}`, [this.name], options)) ? undefined : '';
    } catch (error) {
      if (error instanceof CommandError) return error.message;
      throw error;
    }
  }
}

export function withReason(comment: string, reason: string): string {
  return reason === '' ? comment : `${comment}. Additional information follows:\n\n${reason}`;
}
