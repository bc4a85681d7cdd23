import { spawn } from 'node:child_process';
import { ConfigError } from '../../core/errors.js';

/** EX_CONFIG. The units name it in `RestartPreventExitStatus`. */
const BAD_CONFIG_STATUS = 78;

export interface ServiceManager {
  readonly ready: () => void;
  /** Notes why the daemon is ending, and throws the error on. */
  readonly failed: (error: unknown) => never;
}

/** Speaks to systemd if a `Type=notify` unit started this process, and otherwise does nothing. */
export function serviceManager(): ServiceManager {
  const env = { ...process.env };
  // A program that the daemon runs must not report in its name.
  delete process.env.NOTIFY_SOCKET;
  // Node has no Unix datagram sockets. The sender starts before the daemon gives up root, since older releases of
  // systemd may lose the message of any other user's short process.
  const sender = env.NOTIFY_SOCKET
    ? spawn('/bin/sh', ['-c', "trap '' HUP; read -r _ && exec systemd-notify --ready"], {
        env,
        stdio: ['pipe', 'ignore', 'inherit'],
      })
    : undefined;
  // It says on standard error why it failed, and systemd then gives up the start.
  sender?.stdin.on('error', () => {});
  return {
    ready: () => void sender?.stdin.end('\n'),
    failed: (error) => {
      // Scripts that run a daemon themselves expect 1.
      if (sender && error instanceof ConfigError) process.once('exit', () => (process.exitCode = BAD_CONFIG_STATUS));
      throw error;
    },
  };
}
