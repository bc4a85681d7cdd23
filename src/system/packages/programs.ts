import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { str } from '../../value/repr.js';
import { type Dict, truthy } from '../../value/value.js';
import { runTool } from '../command/tool.js';
import type { UpgradeOptions } from './params.js';

/** The tab-separated rows that a query program prints. */
export async function rowsOf(ctx: Context, words: readonly string[]): Promise<string[][]> {
  const lines = (await runTool(ctx, words)).split('\n');
  return lines.filter((line) => line.includes('\t')).map((line) => line.split('\t'));
}

export function environmentOf(variables: Dict | null): Record<string, string> {
  return Object.fromEntries(Array.from(variables ?? [], ([name, value]) => [str(name), str(value)]));
}

export const DNF_OPTIONS = ['enablerepo', 'disablerepo', 'disableexcludes', 'setopt'] as const;

/** Fails for an option that the program lacks, where going on without it would give another result. */
export function refuseOptions(
  program: string,
  options: Partial<UpgradeOptions>,
  lacking: readonly (keyof UpgradeOptions)[],
): void {
  const given = lacking.find((name) => truthy(options[name] ?? null));
  if (given) throw new CommandError(`The argument '${given}' is not supported with ${program}.`);
}
