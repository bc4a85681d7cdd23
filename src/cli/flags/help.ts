import yargs from 'yargs';
import type { FlagTable } from './flags.js';

interface Described {
  readonly name: string;
  readonly usage: string;
  readonly summary: string;
  readonly flags: FlagTable;
}

const WIDEST = 110;

export function helpText({ name, usage, summary, flags }: Described): Promise<string> {
  const page = yargs([])
    .locale('en')
    .help(false)
    .version(false)
    .wrap(Math.min(process.stdout.columns || WIDEST, WIDEST))
    .usage(`Usage: ${name} [options] ${usage}\n\n${summary}`);
  for (const [long, flag] of Object.entries(flags)) {
    if (flag.lacking) continue;
    const alias = [...(flag.short ? [flag.short] : []), ...(flag.aliases ?? [])];
    page.option(long, { alias, describe: flag.value ? `${flag.value}. ${flag.summary}` : flag.summary });
  }
  return page.getHelp();
}
