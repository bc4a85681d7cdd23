import { spawn } from 'node:child_process';

/** Node cannot fork, so `-d` starts the same command again, marked by this variable. */
const MARK = 'SALTPAN_BACKGROUND';

export function isBackgroundCopy(): boolean {
  const marked = process.env[MARK] !== undefined && process.send !== undefined;
  delete process.env[MARK];
  return marked;
}

/** Starts the daemon in a session of its own and relays its messages until it is up. Returns the exit status. */
export function startInBackground(): Promise<number> {
  const daemon = spawn(process.execPath, [...process.execArgv, ...process.argv.slice(1)], {
    detached: true,
    env: { ...process.env, [MARK]: '1' },
    stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
  });
  daemon.stderr?.pipe(process.stderr, { end: false });
  return new Promise((resolve, reject) => {
    daemon.once('message', () => resolve(0));
    daemon.once('close', (status) => resolve(status || 1));
    daemon.once('error', reject);
  });
}

export function reportStarted(): void {
  if (process.connected) process.send?.('started', () => process.connected && process.disconnect());
}
