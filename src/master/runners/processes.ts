import type { LiveConfig } from '../../config/live.js';
import { messageOf, SaltError } from '../../core/errors.js';
import type { Logger } from '../../core/logger.js';
import { startProcess } from '../../core/worker.js';
import { WorkerPool } from '../../core/worker-pool.js';
import type { CallOutcome, MasterCall } from '../../plugin/fleet.js';
import { pack, unpack } from '../../protocol/codec.js';
import { CALL_RESULT, MASTER_CALL } from '../../protocol/operator/messages.js';
import type { Caller } from '../jobs/caller.js';

const IDLE_MS = 30_000;

/** One runner or wheel function for a runner process. */
export interface RunnerTask {
  readonly jid: string;
  /** The jobs that the function publishes carry this user's name. */
  readonly user: string;
  readonly underAcl: boolean;
  readonly peer: string | undefined;
  readonly cause: string | undefined;
  readonly packedCall: Uint8Array;
}

/**
 * Each call gets a process to itself while the limit allows, and then they are shared. Nothing queues, so a runner
 * that waits for another can never be stuck behind it.
 */
export class RunnerProcesses {
  readonly #pool: WorkerPool<RunnerTask, Uint8Array>;

  constructor(config: LiveConfig, log: Logger) {
    const { opts } = config;
    const label = opts.get('cachedir');
    this.#pool = new WorkerPool({
      start: () =>
        startProcess('runner-process', {
          setup: pack(config.opts.toValue({ withSecrets: true })),
          log,
          label,
          cwd: '/',
        }),
      most: opts.get('runner_processes'),
      whenFull: 'share',
      idleMs: IDLE_MS,
    });
    config.onChange(() => this.#pool.renew());
  }

  /** This never rejects: the loss of a process is the call's failure. */
  async run(jid: string, { user, via, name, cause }: Caller, call: MasterCall): Promise<CallOutcome> {
    try {
      const peer = via === 'peer_run' ? name : undefined;
      const task = { jid, user, underAcl: via !== 'admin', peer, cause, packedCall: pack(MASTER_CALL.write(call)) };
      return CALL_RESULT.read(
        unpack(await this.#pool.use((worker) => worker.ask(task)), { keepBinary: true }),
        'The result',
      );
    } catch (error) {
      const value = `ERROR: The function did not finish, because ${messageOf(error)}.`;
      return { value, retcode: 1, success: false, threw: true };
    }
  }

  close(): void {
    void this.#pool.close(new SaltError('the master stopped'));
  }
}
