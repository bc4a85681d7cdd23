import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import type { StateSite } from '../../plugin/state.js';
import { OwnModule } from '../../system/provider.js';
import { initSystemFor } from '../../system/services/choose.js';
import { SERVICE_PROVIDERS } from '../../system/services/registry.js';
import { Dict, dict, truthy, type Value } from '../../value/value.js';

/** Salt's `service` states keep these arguments, and pass the others to `enable`, `disable` and `enabled`. */
const STATE_ARGUMENTS = ['name', 'enable', 'sig', 'init_delay'];

interface Naming {
  readonly name: string;
  readonly runlevels?: string[];
}

/** One service, reached through the `service` functions so that a tree's own provider serves the states too. */
export class ManagedService {
  readonly ctx: Context;

  private constructor(
    readonly own: OwnModule,
    readonly name: string,
    private readonly runlevels: string[],
  ) {
    this.ctx = own.ctx;
  }

  static async of({ name, runlevels = [] }: Naming, ctx: Context, site: StateSite): Promise<ManagedService> {
    const own = await OwnModule.of(SERVICE_PROVIDERS, ctx, site);
    const isIdle = runlevels.length > 0 && !(await initSystemFor(ctx, name)).runlevelsOf;
    if (isIdle && !own.has('enable')) site.warn("The argument 'runlevels' has no effect without OpenRC.");
    return new ManagedService(own, name, isIdle ? [] : runlevels);
  }

  async is(question: 'available' | 'enabled' | 'masked' | 'offline' | 'status', ...args: Value[]): Promise<boolean> {
    const { own, name } = this;
    // Salt's `offline` is about the whole machine. A module that starts services itself has no use for their unit files.
    if (question === 'offline' && (own.has('offline') || own.has('start'))) return truthy(await own.ask('offline'));
    if (question === 'enabled' && own.has('disabled') && !own.has('enabled'))
      return !truthy(await own.ask('disabled', [name]));
    return truthy(await own.ask(question, [name, ...args], this.#passedOn(question)));
  }

  /** The result is undefined if it worked, and otherwise whatever is known of the reason. */
  async attempt(verb: string, options: Dict = this.#passedOn(verb)): Promise<string | undefined> {
    try {
      return truthy(await this.own.ask(verb, [this.name], options)) ? undefined : '';
    } catch (error) {
      if (error instanceof CommandError) return error.message;
      throw error;
    }
  }

  #passedOn(member: string): Dict {
    if (!['enable', 'disable', 'enabled'].includes(member)) return new Dict();
    if (this.own.has(member)) return this.own.written(...STATE_ARGUMENTS);
    return dict({ runlevels: this.runlevels.length > 0 ? this.runlevels : undefined });
  }
}

export function withReason(comment: string, reason: string): string {
  return reason === '' ? comment : `${comment}. Additional information follows:\n\n${reason}`;
}
