import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionSpec, type Outcome } from '../../plugin/function.js';
import { type Args, type Params, p } from '../../plugin/params.js';
import { type Plan, pending, succeeded } from '../../plugin/state.js';
import { loginOf, type ToolResult, tryTool } from '../../system/command/tool.js';
import { MissingContainer, Unreachable } from '../../system/databases/objects.js';
import { findUser } from '../../system/passwd.js';
import { which } from '../../system/which.js';
import { parseJson } from '../../value/json.js';
import { Dict, sequenceOf, type Value } from '../../value/value.js';

export const runas = p.str("The system user who runs RabbitMQ's commands").optional();

/** RabbitMQ's commands can wait for ever on a node that hangs. */
const TIMEOUT_MS = 600_000;

interface Extras {
  readonly options?: readonly string[];
  readonly stdin?: string;
}

function failureOf({ stdout, stderr, retcode }: ToolResult): CommandError {
  // Many lines of general advice or usage may follow the reason.
  const [reason] = (stderr || stdout || `exit status ${retcode}`).split(/ Please see diagnostics|\nArguments given:/);
  const message = `RabbitMQ command failed: ${reason}`;
  if (/Virtual host '.*' does not exist/.test(message)) return new MissingContainer(message);
  const isDown = /unable to perform an operation on node|requires the 'rabbit' app to be running/.test(message);
  return isDown ? new Unreachable(message) : new CommandError(message);
}

/** The RabbitMQ node of this machine, reached through its own commands. */
export class Rabbit {
  constructor(
    private readonly ctx: Context,
    private readonly runas: string | null,
  ) {}

  async #run(
    program: string,
    account: string | null,
    command: string,
    operands: readonly string[],
    { options = [], stdin }: Extras,
  ): Promise<string> {
    if (!which(program)) throw new Unreachable(`${program} was not found. Install RabbitMQ`);
    const words = [program, command, ...options, '--', ...operands];
    // Under LC_ALL=C, Erlang would read names as Latin-1.
    const env = { LC_ALL: 'C.UTF-8' };
    const result = await tryTool(this.ctx, words, {
      login: await loginOf(this.ctx, account),
      stdin,
      env,
      timeoutMs: TIMEOUT_MS,
    });
    if (result.retcode !== 0) throw failureOf(result);
    return result.bytes
      .toString()
      .replace(/^Password: *\n/m, '')
      .trimEnd();
  }

  /** For root, Debian's `rabbitmqctl` passes its arguments through `su` and a shell, which would expand a `$` in them. */
  async ctl(command: string, operands: readonly string[] = [], extras: Extras = {}): Promise<string> {
    const isRoot = (this.runas ?? 'root') === 'root' && process.geteuid?.() === 0;
    const account = isRoot && (await findUser('rabbitmq')) ? 'rabbitmq' : this.runas;
    return this.#run('rabbitmqctl', account, command, operands, extras);
  }

  plugins(command: string, operands: readonly string[], extras: Extras = {}): Promise<string> {
    return this.#run('rabbitmq-plugins', this.runas, command, operands, extras);
  }

  async json(command: string, operands: readonly string[] = [], options: readonly string[] = []): Promise<Value> {
    return parseJson(
      await this.ctl(command, operands, { options: ['--formatter=json', ...options] }),
      `The output of ${command}`,
    );
  }

  /** The rows of a listing by their column `key`, which is taken out of them. */
  async list(
    key: string,
    command: string,
    operands?: readonly string[],
    options?: readonly string[],
  ): Promise<Map<Value, Dict>> {
    const rows = (sequenceOf(await this.json(command, operands, options)) ?? []).filter((row) => row instanceof Dict);
    return new Map(rows.map((row) => [row.get(key) ?? null, new Dict([...row].filter(([column]) => column !== key))]));
  }
}

/** A function whose last parameter is `runas`. */
export function rabbitFunction<P extends Params>(
  summary: string,
  params: P,
  run: (rabbit: Rabbit, a: Args<P>, ctx: Context) => Promise<Value | Outcome>,
): FunctionSpec {
  return defineFunction({
    summary,
    params: { ...params, runas },
    run: (a, ctx) => run(new Rabbit(ctx, a.runas as string | null), a as Args<P>, ctx),
  });
}

/** Salt gives the output of a change under a word for what was done. */
export async function said(word: string, output: Promise<string>): Promise<Dict> {
  return new Dict([[word, await output]]);
}

/** The plan of a state whose comment is what the command printed. */
export function planCommand(would: string, changes: Dict, command: () => Promise<string>): Plan {
  return pending(would, changes, async () => succeeded(await command(), changes));
}
