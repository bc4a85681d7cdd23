import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import type { Param } from '../../plugin/params.js';
import { flag, runTool, textWithout } from '../../system/command/tool.js';
import { isFile } from '../../system/files/inspect.js';
import { bareLines, joinLines } from '../../system/files/lines.js';
import { readTextFile } from '../../system/files/text-file.js';
import { HostFiles } from '../../system/host-files.js';

const LOCALE_GEN = '/etc/locale.gen';
const SUPPORTED_LOCALES = '/usr/share/i18n/SUPPORTED';

export const localeParam: Param<string> = textWithout(
  'The locale, such as en_US.UTF-8',
  /^(?!\w[\w.@-]*( [\w-]+)?$)/,
  'be the name of a locale',
);

function isDebian(ctx: Context): boolean {
  return ctx.grains.get('os_family') === 'Debian';
}

function settingsFile(ctx: Context): string {
  return isDebian(ctx) ? '/etc/default/locale' : '/etc/locale.conf';
}

/** Names are compared as `locale -a` prints them: `en_US.UTF-8 UTF-8` is `en_US.utf8`. */
function canonical(locale: string): string {
  return locale
    .trim()
    .replace(/\s.*/, '')
    .replace(/\.[^@]+/, (codeset) => codeset.toLowerCase().replaceAll('-', ''));
}

/** The line replaces the last one that `isOld` picks, or else goes at the end. */
async function putLine(path: string, line: string, isOld: (line: string) => boolean): Promise<void> {
  const file = readTextFile(path);
  const lines = bareLines(file.text);
  const at = lines.findLastIndex(isOld);
  lines[at < 0 ? lines.length : at] = line;
  await file.save(joinLines(lines));
}

export function systemLocale(ctx: Context): string {
  const line = new HostFiles().lines(settingsFile(ctx)).findLast((text) => text.startsWith('LANG='));
  return line?.slice('LANG='.length).replace(/["']/g, '').trim() ?? '';
}

export async function setSystemLocale(ctx: Context, locale: string): Promise<void> {
  await putLine(settingsFile(ctx), `LANG="${locale}"`, (line) => line.startsWith('LANG='));
}

export async function availableLocales(ctx: Context): Promise<string[]> {
  return (await runTool(ctx, ['locale', '-a'])).split('\n');
}

export async function isAvailable(ctx: Context, locale: string): Promise<boolean> {
  return (await availableLocales(ctx)).some((other) => canonical(other) === canonical(locale));
}

export async function generateLocale(ctx: Context, locale: string): Promise<void> {
  if (!isDebian(ctx) && !isFile(LOCALE_GEN)) {
    const [name = '', charmap] = locale.split(' ');
    const codeset = charmap ?? /\.([^@]+)/.exec(name)?.[1]?.replace(/^utf8$/i, 'UTF-8') ?? 'UTF-8';
    return void (await runTool(ctx, ['localedef', '-i', name.replace(/\.[^@]+/, ''), '-f', codeset, '--', name]));
  }
  // Some locales are listed without their codeset, as in `en_IN UTF-8`.
  const isWanted = (line: string): boolean =>
    [line, line.replace(/^([^. ]+) /, '$1.')].some((form) => canonical(form) === canonical(locale));
  if (!isFile(SUPPORTED_LOCALES))
    throw new CommandError(`${SUPPORTED_LOCALES} is missing: install the locales package`);
  const entry = new HostFiles().lines(SUPPORTED_LOCALES).find(isWanted)?.trim();
  if (entry === undefined) throw new CommandError(`The locale ${locale} is not listed in ${SUPPORTED_LOCALES}`);
  await putLine(LOCALE_GEN, entry, (line) => line.replace(/^\s*#/, '').trim() === entry);
  await runTool(ctx, ['locale-gen', ...flag('--keep-existing', isDebian(ctx))]);
}
