import type { Opts } from '../config/opts.js';
import type { Logger } from '../core/logger.js';
import { usesGitfs } from '../tree/fileserver/server.js';

/** Warns of settings that a master starts with, but that are unsafe or do nothing. */
export function warnOfLaxSettings(opts: Opts, log: Logger): void {
  if (opts.get('open_mode')) log.warn("'open_mode' is on: anyone who can reach this master can pass for any minion.");
  if (opts.get('minimum_auth_version') < 3) {
    log.warn("'minimum_auth_version' admits protocol 2, in which one minion can return jobs in an old one's name.");
  }
  if (opts.get('gitfs_remotes').length > 0 && !usesGitfs(opts)) {
    log.warn("'gitfs_remotes' has no effect until 'fileserver_backend' lists gitfs.");
  }
}
