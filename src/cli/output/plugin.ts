import type { Opts } from '../../config/opts.js';
import { messageOf } from '../../core/errors.js';
import { type Logger, silentLogger } from '../../core/logger.js';
import { didYouMean } from '../../core/suggest.js';
import { moduleFiles, possibleNames } from '../../tree/extensions/contract/files.js';
import { ModuleProcess } from '../../tree/extensions/module-process.js';
import { str } from '../../value/repr.js';
import { dict, type Value } from '../../value/value.js';
import { UsageError } from '../flags/flags.js';
import { OUTPUTTERS } from './outputters.js';
import { Style } from './style.js';

/** The outputters of the tree and of an installed Salt. They run in one process, which ends with the command. */
export class PluginOutputters {
  readonly inTree: ReadonlySet<string>;
  readonly #process: ModuleProcess;
  readonly #style: Style;

  constructor(opts: Opts, { coloured }: Style, log: Logger) {
    // A user who may not read the synced modules gets the built-in outputters, with no complaint.
    this.inTree = new Set(moduleFiles(opts, 'output', silentLogger).flatMap(possibleNames));
    this.#process = new ModuleProcess(opts.with(dict({ color: coloured })), log);
    this.#style = new Style(false, coloured || !opts.get('strip_colors'));
  }

  /** Throws a UsageError unless the outputter is there and loads. */
  async check(name: string): Promise<void> {
    const lead = `The output format '${name}' is not supported.`;
    const advice = await this.#run(name).catch((error: unknown) => {
      throw new UsageError(`${lead} ${messageOf(error)}`);
    });
    if (advice === null || advice === false) return;
    const hint = didYouMean(name, OUTPUTTERS.keys());
    throw new UsageError(
      `${lead}${hint || ` Those built in are ${[...OUTPUTTERS.keys()].join(', ')}. ${str(advice)}`}`,
    );
  }

  /** Of the control characters in the text, only colours are let through. Undefined if the built-in one serves. */
  async text(name: string, data: Value): Promise<string | undefined> {
    const text = await this.#run(name, data);
    return text === false ? undefined : this.#style.plain(str(text ?? '').trimEnd());
  }

  #run(name: string, data?: Value): Promise<Value> {
    return this.#process.run('output', dict({ name, data, isBuiltIn: OUTPUTTERS.has(name) }), 0);
  }
}
