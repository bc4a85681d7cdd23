import { type Logger, since } from '../../core/logger.js';
import type { MinionRoute, MinionRoutes } from '../auth/route.js';

/** The same routes, which at the debug level log each request's command, sender and time. */
export function loggedRoutes(routes: MinionRoutes, log: Logger): MinionRoutes {
  const logged =
    (command: string, route: MinionRoute): MinionRoute =>
    (who, load) => {
      if (!log.at('debug')) return route(who, load);
      const started = performance.now();
      const note = (): void =>
        log.child({ minion: who.id }).debug(`Handled ${command} from ${who.id} in ${since(started)}`);
      return (async () => route(who, load))().finally(note);
    };
  return Object.fromEntries(Object.entries(routes).map(([command, route]) => [command, logged(command, route)]));
}
