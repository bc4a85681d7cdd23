import type { Target } from '../../plugin/fleet.js';
import type { CommandLine, FlagTable } from './flags.js';

export const TARGET_FLAGS = {
  list: { short: 'L', summary: 'The target is a list of IDs, separated by commas.' },
  pcre: { short: 'E', summary: 'The target is a regular expression for IDs.' },
  grain: { short: 'G', summary: 'The target is a grain and a glob, such as os:Deb*.' },
  'grain-pcre': { short: 'P', summary: 'The target is a grain and a regular expression.' },
  pillar: { short: 'I', summary: 'The target is a pillar key and a glob.' },
  'pillar-pcre': { short: 'J', summary: 'The target is a pillar key and a regular expression.' },
  ipcidr: { short: 'S', summary: 'The target is an IP address or a subnet.' },
  compound: { short: 'C', summary: "The target joins others with and, or and not, such as 'web* and G@os:Debian'." },
  nodegroup: { short: 'N', summary: "The target is a node group from the master's config." },
  delimiter: { value: 'TEXT', summary: 'What separates the levels of a grain or pillar target. Default: a colon.' },
  range: { short: 'R', lacking: 'refused', summary: 'Range clusters are not supported.' },
  hosts: { short: 'H', lacking: 'refused', summary: 'Use salt-key -L to list the minions.' },
} as const satisfies FlagTable;

const TYPE_FLAGS = [
  'list',
  'pcre',
  'grain',
  'grain-pcre',
  'pillar',
  'pillar-pcre',
  'ipcidr',
  'compound',
  'nodegroup',
] as const;

export function targetFrom(line: CommandLine<keyof typeof TARGET_FLAGS>, text: string): Target {
  const type = line.oneOf(TYPE_FLAGS)?.replace('-', '_') ?? 'glob';
  const ids = (): string[] => (text.includes(',') ? text.split(',') : text.split(/\s+/)).map((id) => id.trim());
  return {
    type,
    expression: type === 'list' ? ids().filter((id) => id !== '') : text,
    delimiter: line.text('delimiter'),
  };
}
