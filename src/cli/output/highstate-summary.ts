import { floatRepr } from '../../value/repr.js';
import type { StateResult } from './state-result.js';
import type { Colour, Style } from './style.js';

export interface SummaryOptions {
  readonly profile: boolean;
  readonly percentages: boolean;
}

/** Draws the counts that end a minion's state run. */
export function summaryLines(
  host: string,
  states: readonly StateResult[],
  changed: number,
  style: Style,
  options: SummaryOptions,
): string[] {
  const count = (result: boolean | null): number => states.filter((state) => state.result === result).length;
  const [passed, failed, predicted] = [count(true), count(false), count(null)];
  const warned = states.filter((state) => state.warnings.length > 0).length;
  const digits = states.length === 0 ? 0 : String(Math.max(passed, failed, predicted, warned)).length;
  const width = 'Succeeded: '.length + digits;
  const row = (colour: Colour, label: string, figure: number | string): string =>
    style.paint(colour, `${label}: ${String(figure).padStart(width - label.length - 2)}`);
  const share = (part: number): string => floatRepr(Number(((part / states.length) * 100).toFixed(2)));
  const notes = [
    ...(predicted > 0 ? [style.paint('lightYellow', `unchanged=${predicted}`)] : []),
    ...(changed > 0 ? [style.paint('green', `changed=${changed}`)] : []),
  ];
  const failureColour = failed > 0 ? 'red' : 'cyan';
  const rule = style.paint('cyan', '-'.repeat(width));
  return [
    '',
    style.paint('cyan', `Summary for ${host}`),
    rule,
    row('green', 'Succeeded', passed + predicted) + (notes.length > 0 ? ` (${notes.join(', ')})` : ''),
    row(failureColour, 'Failed', failed),
    ...(options.percentages && states.length > 0
      ? [row('green', 'Success %', share(passed + predicted)), row(failureColour, 'Failure %', share(failed))]
      : []),
    ...(warned > 0 ? [row('lightRed', 'Warnings', warned)] : []),
    rule,
    style.paint('cyan', `Total states run: ${String(states.length).padStart(width - 7)}`),
    ...(options.profile ? [style.paint('cyan', `Total run time: ${runTime(states, width - 5)}`)] : []),
  ];
}

/** States that ran in parallel count once, as the longest of them. */
function runTime(states: readonly StateResult[], width: number): string {
  let [serial, parallel] = [0, 0];
  for (const state of states) {
    const ms = Number.parseFloat(state.duration) || 0;
    if (state.parallel) parallel = Math.max(parallel, ms);
    else serial += ms;
  }
  const total = serial + parallel;
  return total > 999 ? `${(total / 1000).toFixed(3).padStart(width)} s` : `${total.toFixed(3).padStart(width)} ms`;
}
