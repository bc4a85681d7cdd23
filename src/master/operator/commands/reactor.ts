import { CommandError } from '../../../core/errors.js';
import { ADD_REACTOR, DELETE_REACTOR, LIST_REACTORS, REACTOR_LEADER } from '../../../protocol/operator/commands.js';
import type { ReactorTable } from '../../reactor/table.js';
import { forAdministrator, type Handler, replyTo } from './handler.js';

export function reactorHandlers(table: ReactorTable, inCluster: boolean): Handler[] {
  const running = (): ReactorTable => {
    if (table.isRunning) return table;
    throw new CommandError('Reactor system is not running.');
  };
  const changeable = (): ReactorTable => {
    if (!inCluster) return running();
    throw new CommandError("The other masters would keep their own reactions. Change 'reactor' in each one's config.");
  };
  return forAdministrator(
    'see or change the reactor',
    replyTo(LIST_REACTORS, () => running().list()),
    replyTo(ADD_REACTOR, ({ tag, locations }) => changeable().add(tag, locations)),
    replyTo(DELETE_REACTOR, ({ tag }) => changeable().delete(tag)),
    replyTo(REACTOR_LEADER, ({ value }) => {
      if (value !== undefined) running().isLeader = value;
      return running().isLeader;
    }),
  );
}
