import { readlink } from 'node:fs/promises';
import { confine } from '../../core/confine.js';
import type { Context } from '../../plugin/context.js';
import { type Param, p } from '../../plugin/params.js';
import { runTool, safe, textWithout, toolFailure, tryTool } from '../../system/command/tool.js';

function absolute(doc: string): Param<string> {
  return textWithout(doc, /^(?!\/)|[\n\0]/, 'be an absolute path');
}

export const alternativeParams = {
  name: safe.word('The name of the alternative, such as `editor`'),
  link: absolute('The link that users run, such as `/usr/bin/editor`'),
  path: absolute('The program'),
  priority: p.int('The highest priority is chosen in automatic mode'),
};

function programOf(ctx: Context): string {
  return ctx.grains.get('os_family') === 'RedHat' ? 'alternatives' : 'update-alternatives';
}

export function runAlternatives(ctx: Context, ...args: string[]): Promise<string> {
  return runTool(ctx, [programOf(ctx), ...args]);
}

export async function currentChoice(name: string): Promise<string | false> {
  const link = confine('/etc/alternatives', name);
  return link === undefined ? false : readlink(link).catch(() => false as const);
}

/** The result is what `--display` prints. A missing alternative is an answer, not a failure. */
export async function displayOf(ctx: Context, name: string): Promise<string> {
  const result = await tryTool(ctx, [programOf(ctx), '--display', name]);
  if (result.retcode !== 0 && result.stderr !== '' && !result.stderr.includes('no alternatives')) {
    throw toolFailure(programOf(ctx), result);
  }
  return result.stdout || result.stderr;
}

export async function isRegistered(ctx: Context, name: string, path: string): Promise<boolean> {
  return (await displayOf(ctx, name)).split('\n').some((line) => line.startsWith(`${path} - `));
}
