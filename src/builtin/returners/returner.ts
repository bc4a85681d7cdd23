import type { Opts } from '../../config/opts.js';
import { ArgumentError } from '../../core/errors.js';
import { asBuffer } from '../../core/text.js';
import type { Context } from '../../plugin/context.js';
import type { StoredJob } from '../../store/tables/jobs.js';
import { dumpJson } from '../../value/json.js';
import { str } from '../../value/repr.js';
import { Dict, type Value } from '../../value/value.js';

/** The master has no functions to call, and its grains and pillar are empty. */
export type ReturnerHost = Pick<Context, 'opts' | 'grains' | 'pillar' | 'signal'> & Partial<Pick<Context, 'call'>>;

export function masterHost(opts: Opts, signal: AbortSignal): ReturnerHost {
  return { opts, grains: new Dict(), pillar: new Dict(), signal };
}

/** Gives one of a returner's settings, such as `filename`, if it is set. */
export type Setting = (name: string) => Value | undefined;

/** A place outside Saltpan that gets copies. A write that throws an OutageError may be tried again. */
export interface Returner {
  /** What the names of a built-in one's settings start with, as in `rawfile_json.filename`. */
  readonly section?: string;
  writeResult(result: Dict, setting: Setting, host: ReturnerHost, job?: Dict): Promise<void>;
  /** Each event has a `tag` and `data`. A built-in returner writes either all or none. */
  writeEvents?(events: readonly Dict[], setting: Setting, host: ReturnerHost): Promise<void>;
  /** A job cache gets each job before its results, and may get it again. */
  writeJob?(job: StoredJob, setting: Setting, host: ReturnerHost): Promise<void>;
  /** A job cache removes the jobs that its own settings say are old. */
  cleanOldJobs?(): Promise<void>;
}

export function textSetting(setting: Setting, name: string): string | undefined {
  const value = setting(name);
  return value === undefined ? undefined : str(value);
}

export function choiceSetting(setting: Setting, name: string, choices: readonly string[]): string | undefined {
  const value = textSetting(setting, name);
  if (value === undefined || choices.includes(value)) return value;
  throw new ArgumentError(`'${name}' must be one of ${choices.join(', ')}, not '${value}'`);
}

/** Bytes are written as text, so that a result with some is not lost. */
export function jsonLine(value: Value): string {
  return dumpJson(value, { bytesAs: (bytes) => asBuffer(bytes).toString() });
}
