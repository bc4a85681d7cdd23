import type { Opts } from '../../config/opts.js';
import { fireOnMaster } from '../../protocol/events/fire.js';
import { dict } from '../../value/value.js';

/** With `fileserver_events`, tells the master's bus of a fetch of gitfs remotes. */
export async function announceFetch(opts: Opts, changed: boolean): Promise<void> {
  if (!opts.get('fileserver_events')) return;
  const event = { tag: 'salt/fileserver/gitfs/update', data: dict({ changed, backend: 'gitfs' }) };
  await fireOnMaster(opts.get('sock_dir'), [event]);
}
