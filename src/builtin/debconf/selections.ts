import { readFile } from 'node:fs/promises';
import { CommandError } from '../../core/errors.js';
import { redactUrl } from '../../core/redact.js';
import { decodeSource } from '../../core/text.js';
import type { Context } from '../../plugin/context.js';
import { runTool, toolFailure, tryTool } from '../../system/command/tool.js';
import { type TemplateVariables, variablesOf } from '../../system/files/templates.js';
import { which } from '../../system/which.js';
import { cacheSource } from '../../tree/fileserver/fetch.js';
import { parseSaltUrl } from '../../tree/fileserver/url.js';
import { renderText } from '../../tree/render/templates.js';

export type Answer = [question: string, type: string, value: string];

export function canReadAnswers(): boolean {
  return which('debconf-get-selections') !== undefined;
}

/** The answers are grouped by the package that owns them. */
export async function readAnswers(ctx: Context): Promise<Map<string, Answer[]>> {
  if (!canReadAnswers())
    throw new CommandError("Command 'debconf-get-selections' cannot be found. Install debconf-utils.");
  const answers = new Map<string, Answer[]>();
  const lines = (await runTool(ctx, ['debconf-get-selections'])).matchAll(/^([^#\s]\S*)\t(\S+)\t(\S+)\t?(.*)$/gm);
  for (const [, owner = '', question = '', type = '', value = ''] of lines) {
    answers.set(owner, [...(answers.get(owner) ?? []), [question, type, value]]);
  }
  return answers;
}

/** The answers go through a pipe, since they may be passwords. A line that debconf skips is a failure. */
async function load(ctx: Context, stdin: string): Promise<void> {
  const result = await tryTool(ctx, ['debconf-set-selections'], { stdin });
  if (result.retcode !== 0 || /^error:|skipping line/im.test(result.stderr))
    throw toolFailure('debconf-set-selections', result);
}

export function setAnswer(ctx: Context, owner: string, [question, type, value]: Answer): Promise<void> {
  if (/[\n\r\0]|\\$/.test(value))
    throw new CommandError(`The answer to ${question} must be one line, with no backslash at its end`);
  if (/\s/.test(owner + question + type) || !owner || !question || !type) {
    throw new CommandError('A package, a question and a type are each one word');
  }
  return load(ctx, `${owner} ${question} ${type} ${value}\n`);
}

/** The file, once rendered if it is a template, is in the format of debconf-set-selections(1). */
export async function loadAnswers(
  ctx: Context,
  url: string,
  saltenv: string,
  rendering?: TemplateVariables & { readonly template: string | null },
): Promise<void> {
  const [path, file] = [await cacheSource(ctx, url, saltenv), redactUrl(url)];
  if (path === undefined) throw new CommandError(`Unable to set debconf selections from file: ${file} was not found`);
  let text = decodeSource(await readFile(path), file);
  if (rendering?.template) {
    const location = parseSaltUrl(url, saltenv) ?? { saltenv };
    text = await renderText(ctx, {
      source: text,
      file,
      ...location,
      pipe: rendering.template,
      variables: variablesOf(rendering),
    });
  }
  await load(ctx, text.replaceAll('\r\n', '\n'));
}
