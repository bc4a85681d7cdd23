import type { Logger } from '../../core/logger.js';
import type { Report } from '../../plugin/state.js';
import { truthy } from '../../value/value.js';
import type { Chunk } from './chunk.js';

const COMPUTED = '{{...}}';

/** Tells the log of one state. Its name, arguments, comment and changes may hold secrets, and are left out. */
export class StateLog {
  readonly #title: string;

  private constructor(
    private readonly write: (message: string) => void,
    chunk: Chunk,
  ) {
    const place = chunk.args.origin.outermostPlace();
    // `<template-str>` is a job's argument, which may have been filled in already.
    const id = place && !place.file.startsWith('<') && idAsWritten(chunk, place.text);
    const nth = chunk.nameOrder > 0 && `name ${chunk.nameOrder}`;
    const parts = [`${chunk.module}.${chunk.fun}`, id && `[${id}]`, nth, place && `at ${place.file}:${place.line}`];
    this.#title = parts.filter(Boolean).join(' ');
  }

  /** Gives nothing if nobody would read it, as finding a state's line takes time. */
  static open(log: Logger, chunk: Chunk): StateLog | undefined {
    const write = log.at('info');
    return write && new StateLog(write, chunk);
  }

  started(why: string): void {
    this.write(`Running state ${this.#title}${why}`);
  }

  skipped(reason: string): void {
    this.write(`Skipped state ${this.#title}: ${reason}`);
  }

  ended({ result, changes }: Report, time: string, attempts: number): void {
    const verdict = result === null ? 'would make changes' : result ? 'succeeded' : 'failed';
    const changed = result === null ? '' : changes.size > 0 ? ' with changes' : ' without changes';
    const calls = attempts > 1 ? `, after ${attempts} calls` : '';
    this.write(`Completed state ${this.#title} in ${time}: ${verdict}${changed}${calls}`);
  }
}

/** The ID without whatever a template put in it, or undefined if even the rest may be a secret. */
function idAsWritten({ id, name, module, args }: Chunk, line: string): string | undefined {
  if (truthy(args.get('no_log'))) return undefined;
  const bare = line.replace(/\{%.*?%\}|\{#.*?#\}/g, '').replace(/\{\{.*?\}\}/g, COMPUTED);
  const written = bare.includes(id) ? id : /^(.*?):(?:\s|$)/.exec(bare.trimStart())?.[1];
  if (written === undefined || (written !== id && !written.includes(COMPUTED))) return undefined;
  // An ID that stands in for the name may be a whole command line or a URL with a password.
  const isRisky = written.includes('://') || (module === 'cmd' && name === id && /[\s=]/.test(written));
  return isRisky ? undefined : written;
}
