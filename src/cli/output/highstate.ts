import type { Opts } from '../../config/opts.js';
import { str } from '../../value/repr.js';
import { Dict, sequenceOf, truthy, type Value } from '../../value/value.js';
import { summaryLines } from './highstate-summary.js';
import { nestedLines } from './nested.js';
import { readStateRun, type StateResult } from './state-result.js';
import { type Colour, linesOf, type Style } from './style.js';

/** The column where a state's values start. */
const VALUE_COLUMN = 14;
const WARNING_WIDTH = 80 - VALUE_COLUMN;

interface StateBlock {
  readonly lines: string[];
  readonly changed: boolean;
}

/** Draws state runs as Salt's `highstate` outputter does. */
export class Highstate {
  readonly #mode: string;

  constructor(
    private readonly opts: Opts,
    private readonly style: Style,
  ) {
    this.#mode = opts.get('state_output').toLowerCase();
  }

  /** `data` maps each minion to its run. An orchestration wraps that mapping under `data`. */
  lines(data: Value): string[] {
    const hosts = data instanceof Dict && data.has('outputter') ? data.get('data') : data;
    if (!(hosts instanceof Dict)) return nestedLines(data, this.style);
    return [...hosts].flatMap(([host, run]) => this.#host(str(host), run).lines);
  }

  /** Draws one state on one line. */
  terse(state: StateResult): string {
    const { module, fun, started, duration } = state;
    const timed = started !== undefined && this.opts.get('state_output_profile');
    const name = this.#shownName(state);
    const text = this.opts.get('state_tabular')
      ? `${timed ? `${started} [${duration.padStart(7)} ms] ` : ''}${module.padStart(10)}.${fun.padEnd(10)} ${resultWord(state).padEnd(7)}   Name: ${name}`
      : `  Name: ${name} - Function: ${module}.${fun} - Result: ${resultWord(state)}${timed ? ` - Started: ${started} - Duration: ${duration} ms` : ''}`;
    return this.style.paint(colourOf(state, truthy(state.changes)), text);
  }

  #host(host: string, run: Value): StateBlock {
    const { style } = this;
    const states = run instanceof Dict ? readStateRun(run) : undefined;
    if (states) return this.#run(host, states);
    const errors = sequenceOf(run);
    if (errors) {
      const listed = errors.flatMap((error) => ['----------', `    ${str(error)}`]);
      const lines = [`${host}:`, '    Data failed to compile:', ...listed].map((line) => style.paint('lightRed', line));
      return { lines, changed: false };
    }
    return { lines: [style.paint('cyan', `${host}:`), ...nestedLines(run, style, { indent: 4 })], changed: true };
  }

  #run(host: string, states: readonly StateResult[]): StateBlock {
    const { opts, style } = this;
    const hidesClean = opts.get('state_output_diff') || !opts.get('state_verbose');
    let changed = 0;
    const body = states.flatMap((state) => {
      const changes = this.#changes(state.changes);
      if (changes.changed) changed++;
      const clean = state.result === true && !changes.changed;
      if (clean && hidesClean) return [];
      const detail = this.#detail(state, clean);
      if (detail === 'full') return this.#full(state, changes);
      if (detail === 'none') return [];
      const warnings = state.warnings.length > 0 ? ['Warnings:', ...state.warnings] : [];
      return [...warnings.map((line) => style.paint('lightRed', line)), this.terse(state)];
    });
    const worst = states.find((state) => state.result === false) ?? states.find((state) => state.result === null);
    const summary = summaryLines(host, states, changed, style, {
      profile: opts.get('state_output_profile'),
      percentages: opts.get('state_output_pct'),
    });
    const title = style.paint(worst ? colourOf(worst, false) : 'green', `${host}:`);
    return { lines: [title].concat(body, summary), changed: changed > 0 };
  }

  #detail({ result }: StateResult, clean: boolean): 'full' | 'terse' | 'none' {
    const listedIn = (option: 'state_output_terse' | 'state_output_exclude'): boolean =>
      [this.opts.value(option)]
        .flat()
        .flatMap((item) => str(item).split(','))
        .includes(str(result));
    switch (this.#mode.replace(/_id$/, '')) {
      case 'terse':
        return 'terse';
      case 'mixed':
        return result === false ? 'full' : 'terse';
      case 'changes':
        return clean ? 'terse' : 'full';
      case 'filter':
        if (listedIn('state_output_terse')) return 'terse';
        return listedIn('state_output_exclude') ? 'none' : 'full';
      default:
        return 'full';
    }
  }

  #full(state: StateResult, changes: StateBlock): string[] {
    const { style } = this;
    const colour = colourOf(state, changes.changed);
    const name = this.#shownName(state);
    const timed = state.started !== undefined && this.opts.get('state_output_profile');
    const heading = [
      '----------',
      field('ID', state.id),
      field('Function', `${state.module}.${state.fun}`),
      ...(name === state.id ? [] : [field('Name', name)]),
      field('Result', str(state.result)),
      field('Comment', hanging(linesOf(state.comment.trim()))),
      ...(timed
        ? [field('Started', state.started ?? ''), field('Duration', state.duration && `${state.duration} ms`)]
        : []),
      field('Changes', '  '),
    ].map((line) => style.paint(colour, line));
    const warnings = state.warnings.length > 0 ? [field('Warnings', hanging(state.warnings.flatMap(wrap)))] : [];
    return heading.concat(
      changes.lines,
      warnings.map((line) => style.paint('lightRed', line)),
    );
  }

  /** An orchestration's step holds whole runs of other minions, and has changed only if one of them did. */
  #changes(changes: Value): StateBlock {
    if (!truthy(changes)) return { lines: [], changed: false };
    const runs = changes instanceof Dict && changes.get('out') === 'highstate' ? changes.get('ret') : undefined;
    if (!(runs instanceof Dict))
      return { lines: nestedLines(changes, this.style, { indent: VALUE_COLUMN }), changed: true };
    const blocks = Array.from(runs, ([host, run]) => this.#host(str(host), run));
    return {
      lines: blocks.flatMap((block) => block.lines.map((line) => line.replace(/^/gm, ' '.repeat(VALUE_COLUMN)))),
      changed: blocks.some((block) => block.changed),
    };
  }

  #shownName(state: StateResult): string {
    return this.#mode.endsWith('_id') ? state.id : state.name;
  }
}

function field(label: string, value: string): string {
  return `${label}: `.padStart(VALUE_COLUMN) + value;
}

function hanging(lines: readonly string[]): string {
  return lines.join(`\n${' '.repeat(VALUE_COLUMN)}`);
}

/** Wraps a one-line warning. One of several lines quotes a file, and keeps its shape. */
function wrap(warning: string): string[] {
  if (warning.includes('\n')) return linesOf(warning);
  return warning.match(new RegExp(`\\S.{0,${WARNING_WIDTH - 1}}(?<=\\S)(?=\\s|$)|\\S+`, 'g')) ?? [];
}

function colourOf({ result }: StateResult, changed: boolean): Colour {
  if (result === null) return 'lightYellow';
  if (!result) return 'red';
  return changed ? 'cyan' : 'green';
}

function resultWord({ result, changes }: StateResult): string {
  if (result === null) return 'Differs';
  if (!result) return 'Failed';
  return truthy(changes) ? 'Changed' : 'Clean';
}
