import type { LoggedIn } from '../client/login.js';
import type { Opts } from '../config/opts.js';
import type { Logger } from '../core/logger.js';
import type { Dict, Value } from '../value/value.js';

/** What a command runs with. The only way to the master in it is the user's own. */
export interface CommandScope {
  readonly opts: Opts;
  readonly log: Logger;
  readonly user: LoggedIn;
  /** Aborts when salt-api stops. A caller who hangs up stops nothing, so no batch is left half done. */
  readonly signal: AbortSignal;
}

/** Takes a command's fields, less `client` and credentials, and returns the items that it adds to `return`. */
export type ApiClient = (fields: Dict, scope: CommandScope) => Promise<Value[]>;
