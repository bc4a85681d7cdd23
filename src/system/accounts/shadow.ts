import { readFileSync } from 'node:fs';
import { CommandError, errorCode } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { runTool } from '../command/tool.js';

/** The password's ages and dates, by the names of Salt's arguments: the field of each, and its option of `chage`. */
export const AGEING = {
  date: { field: 'lstchg', option: '-d' },
  mindays: { field: 'min', option: '-m' },
  maxdays: { field: 'max', option: '-M' },
  inactdays: { field: 'inact', option: '-I' },
  warndays: { field: 'warn', option: '-W' },
  expire: { field: 'expire', option: '-E' },
} as const;

export type Age = keyof typeof AGEING;
export const AGES = Object.keys(AGEING) as readonly Age[];

/** An age that is not set is -1. */
export type Shadow = Readonly<{ name: string; passwd: string } & Record<(typeof AGEING)[Age]['field'], number>>;

/** The list is empty where the file is missing or we may not read it. */
export function allShadows(): Shadow[] {
  let text = '';
  try {
    text = readFileSync('/etc/shadow', 'utf8');
  } catch (error) {
    if (errorCode(error) !== 'ENOENT' && errorCode(error) !== 'EACCES') throw error;
  }
  return text
    .split('\n')
    .filter((line) => line.includes(':'))
    .map((line) => {
      const [name = '', passwd = '', ...ages] = line.split(':');
      const age = (at: number): number => (ages[at] ? Number(ages[at]) : -1);
      return { name, passwd, lstchg: age(0), min: age(1), max: age(2), warn: age(3), inact: age(4), expire: age(5) };
    });
}

export function findShadow(name: string): Shadow | undefined {
  return allShadows().find((entry) => entry.name === name);
}

/** The hash goes through standard input, where other users cannot see it. An empty one removes the password. */
async function setPasswordHash(ctx: Context, name: string, hash: string): Promise<void> {
  if (/[:\n\r\0]/.test(hash)) throw new CommandError("A password hash must be a single line without ':'");
  if (hash === '') await runTool(ctx, ['passwd', '-d', '--', name]);
  else await runTool(ctx, ['chpasswd', '-e'], { stdin: `${name}:${hash}\n` });
}

async function setPasswordLock(ctx: Context, name: string, locked: boolean): Promise<void> {
  if (findShadow(name)?.passwd.startsWith('!') === locked) return;
  await runTool(ctx, ['passwd', locked ? '-l' : '-u', '--', name]);
}

async function setAge(ctx: Context, name: string, age: Age, days: number): Promise<void> {
  await runTool(ctx, ['chage', AGEING[age].option, String(days), '--', name]);
}

export const linuxShadow = { setHash: setPasswordHash, setLock: setPasswordLock, setAge };
