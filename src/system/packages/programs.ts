import type { Context } from '../../plugin/context.js';
import { str } from '../../value/repr.js';
import type { Dict } from '../../value/value.js';
import { runTool } from '../command/tool.js';

/** The tab-separated rows that a query program prints. */
export async function rowsOf(ctx: Context, words: readonly string[]): Promise<string[][]> {
  const lines = (await runTool(ctx, words)).split('\n');
  return lines.filter((line) => line.includes('\t')).map((line) => line.split('\t'));
}

export function environmentOf(variables: Dict | null): Record<string, string> {
  return Object.fromEntries(Array.from(variables ?? [], ([name, value]) => [str(name), str(value)]));
}
