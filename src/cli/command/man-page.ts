import type { Flag } from '../flags/flags.js';
import type { CliCommand } from './command.js';

/** Keeps troff from reading text as its own requests, and from turning what a user must type into typography. */
function plain(text: string): string {
  return text.replaceAll('\\', '\\e').replaceAll('-', '\\-').replaceAll("'", '\\(aq').replace(/^\./gm, '\\&.');
}

function entry([name, { short, aliases = [], value, summary }]: [string, Flag]): string[] {
  const spellings = [...(short ? [`-${short}`] : []), ...[name, ...aliases].map((long) => `--${long}`)];
  const shown = spellings.map((spelling) => `\\fB${plain(spelling)}\\fR`).join(', ');
  return ['.TP', value ? `${shown} \\fI${plain(value)}\\fR` : shown, plain(summary)];
}

/** `--man-page` prints this, for `npm run package`. */
export function manPage({ name, usage, summary, flags }: Omit<CliCommand<string>, 'run'>): string {
  const section = (title: string, lacking: Flag['lacking']): string[] => {
    const entries = Object.entries(flags).filter(([, flag]) => flag.lacking === lacking);
    return entries.length > 0 ? [`.SH ${title}`, ...entries.flatMap(entry)] : [];
  };
  const lines = summary.split('\n').map(plain);
  return [
    `.TH ${plain(name.toUpperCase())} 1 "" Saltpan`,
    ...['.SH NAME', `${plain(name)} \\- ${lines.length === 1 ? lines[0] : 'a command of Saltpan'}`],
    ...['.SH SYNOPSIS', `\\fB${plain(name)}\\fR [options] ${plain(usage)}`],
    ...(lines.length > 1 ? ['.SH DESCRIPTION', lines.join('\n.PP\n')] : []),
    ...section('OPTIONS', undefined),
    ...section("SALT'S OPTIONS THAT HAVE NO EFFECT", 'ignored'),
    ...section("SALT'S OPTIONS THAT ARE REFUSED", 'refused'),
    ...['.SH SEE ALSO', 'The manual in /opt/saltpan/lib/docs.'],
  ].join('\n');
}
