import { CommandError, isExplained } from '../../../core/errors.js';
import type { Context } from '../../../plugin/context.js';
import { type Args, p } from '../../../plugin/params.js';
import {
  defineState,
  impossible,
  type Plan,
  pending,
  type StateSite,
  type StateTable,
  settled,
  succeeded,
} from '../../../plugin/state.js';
import { fileParam } from '../../../system/files/arguments.js';
import { statOf } from '../../../system/files/inspect.js';
import { linesOf } from '../../../system/files/lines.js';
import { followLinks, requireAbsolute } from '../../../system/files/paths.js';
import { Permissions } from '../../../system/files/permissions.js';
import { readTextFile, type TextFile } from '../../../system/files/text-file.js';
import { printable } from '../../../value/encodings.js';
import { str } from '../../../value/repr.js';
import { Dict, dict, truthy, type Value } from '../../../value/value.js';
import { blockAnchorParams, blockParams, replaceBlock } from '../edits/block.js';
import { Commenter, commentParams } from '../edits/comments.js';
import { keyValueParams, setKeyValues } from '../edits/key-values.js';
import { datedBackup, editLine, lineParams } from '../edits/line.js';
import { type backupParam, readForPattern, replaceInText, replaceParams, replaceTextParams } from '../edits/replace.js';
import { accumulatorsFor } from '../operations/accumulators.js';
import { HIDDEN_CHANGES } from '../operations/describe-change.js';
import { editedFile, ownerParams, showChangesParam } from './shared-params.js';
import { sourceTexts, textSourceParams } from './source-texts.js';

const ignoreIfMissing = { ignore_if_missing: p.bool('Succeed if there is no such file').default(false) };

const NO_CHANGES = 'No changes needed to be made';

function requireExisting(path: string): void {
  requireAbsolute(path);
  if (!statOf(path)) throw new CommandError(`${path}: file not found`);
}

type EditOptions = Args<typeof backupParam & typeof showChangesParam>;

function planEdit(file: TextFile, edited: string, a: EditOptions, dryRunComment = 'Changes would be made'): Plan {
  if (edited === file.text) return settled(NO_CHANGES);
  const changes = dict({ diff: a.show_changes ? file.diff(edited) : true });
  return pending(dryRunComment, changes, async () => {
    await file.save(edited, { backup: a.backup });
    return succeeded('Changes were made', changes);
  });
}

/** The accumulators that name this state, or all of the file's if none does. */
function accumulatedLines(ctx: Context, path: string, { id }: StateSite): string[] {
  const all = [...accumulatorsFor(ctx, path).values()];
  const own = all.filter(({ readers }) => readers.has(id));
  return (own.length > 0 ? own : all).flatMap(({ texts }) => texts.items.map(str));
}

function planComments(name: string, file: TextFile, edited: string, backup: string | null, done: string): Plan {
  return pending(`File ${name} is set to be updated`, new Dict([[name, 'updated']]), async () => {
    await file.save(edited, { backup });
    return succeeded(done, dict({ diff: file.diff(edited) }));
  });
}

function wantedSettings(key: Value, value: Value, settings: Value): Dict {
  if (key !== null && value !== null) {
    if (truthy(settings)) throw new CommandError('file.keyvalue can not combine key_values with key and value');
    return new Dict([[str(key), value]]);
  }
  if (settings instanceof Dict && settings.size > 0) return settings;
  const fault = truthy(settings) ? 'is not a dictionary' : 'is empty';
  throw new CommandError(`file.keyvalue key and value not supplied and key_values ${fault}`);
}

export const editStates: StateTable = {
  replace: defineState({
    summary: 'Replace the matches of a regular expression in a file.',
    params: { ...editedFile, ...replaceParams, ...showChangesParam, ...ignoreIfMissing, ...replaceTextParams },
    plan(a) {
      requireAbsolute(a.name);
      if (a.ignore_if_missing && !statOf(a.name)) return settled(NO_CHANGES);
      requireExisting(a.name);
      const file = readForPattern(a.name, a.pattern, a.encoding);
      return planEdit(file, replaceInText(file.text, a), a, 'Changes would have been made');
    },
  }),

  line: defineState({
    summary: 'Keep a line in a file, replace it or delete it.',
    params: {
      ...editedFile,
      ...lineParams,
      create: p.bool('Create the file if it is missing').default(false),
      ...ownerParams,
      file_mode: fileParam.mode('The mode'),
    },
    async plan(a) {
      (a.create ? requireAbsolute : requireExisting)(a.name);
      const file = readTextFile(a.name);
      const edited = editLine(file.text, a);
      const permissions = await Permissions.of(a.user, a.group, a.file_mode);
      const stats = statOf(a.name);
      const changes = stats ? permissions.drift(stats) : new Dict();
      if (edited !== file.text) changes.set('diff', a.show_changes ? file.diff(edited) : true);
      else if (!stats) changes.set('new', a.name);
      if (changes.size === 0) return settled(NO_CHANGES);
      return pending('Changes would be made', changes, async () => {
        if (stats && edited === file.text) permissions.enforce(followLinks(a.name));
        else await file.save(edited, { backup: datedBackup(a), ...permissions.access() });
        return succeeded('Changes were made', changes);
      });
    },
  }),

  blockreplace: defineState({
    summary: 'Keep the text between two markers in a file.',
    params: {
      ...editedFile,
      ...blockParams,
      ...textSourceParams,
      ...showChangesParam,
      append_newline: p.bool('Add a newline to the content; by default, only if it has none').optional(),
      ...blockAnchorParams,
    },
    async plan(a, ctx, site) {
      requireExisting(a.name);
      const given = [...(a.content ? [a.content] : []), ...accumulatedLines(ctx, a.name, site)].join('\n');
      const content = given + (await sourceTexts(a, ctx, site)).join('');
      try {
        const file = readTextFile(a.name);
        return planEdit(file, replaceBlock(file.text, { ...a, content }), a);
      } catch (error) {
        if (!isExplained(error)) throw error;
        return impossible(`Encountered error managing block: ${error.message}`);
      }
    },
  }),

  comment: defineState({
    summary: 'Keep the lines that match commented out.',
    params: { ...editedFile, ...commentParams, ignore_missing: p.bool('Succeed if no line matches').default(false) },
    plan(a) {
      requireExisting(a.name);
      const file = readTextFile(a.name);
      const [commenter, lines] = [new Commenter(a.regex, a.char), linesOf(file.text)];
      const edited = commenter.comment(lines).join('');
      if (edited !== file.text) return planComments(a.name, file, edited, a.backup, 'Commented lines successfully');
      if (commenter.hasCommented(lines)) return settled('Pattern already commented');
      if (a.ignore_missing) return settled('Pattern not found and ignore_missing set to True');
      return impossible(`${a.regex.replace(/^(\(\?[a-zL]\))?\^?|\$$/g, '')}: Pattern not found`);
    },
  }),

  uncomment: defineState({
    summary: 'Keep the lines that match uncommented.',
    params: { ...editedFile, ...commentParams },
    plan(a) {
      requireExisting(a.name);
      const file = readTextFile(a.name);
      const [commenter, lines] = [new Commenter(a.regex, a.char), linesOf(file.text)];
      const edited = commenter.uncomment(lines).join('');
      if (edited !== file.text) return planComments(a.name, file, edited, a.backup, 'Uncommented lines successfully');
      if (commenter.hasActive(lines)) return settled('Pattern already uncommented');
      return impossible(`${a.regex}: Pattern not found`);
    },
  }),

  keyvalue: defineState({
    summary: 'Keep settings in a file of key and value lines.',
    params: {
      ...editedFile,
      key: p.any('One key').default(null),
      value: p.any('Its value').default(null),
      key_values: p.any('A mapping of several').default(null),
      ...keyValueParams,
      ...showChangesParam,
      ...ignoreIfMissing,
      create_if_missing: p.bool('Create the file if it is missing').default(false),
      search_only: p.unsupported('Use test=True to see what would change.', false),
    },
    plan(a) {
      const settings = wantedSettings(a.key, a.value, a.key_values);
      const file = readTextFile(a.name);
      if (!file.exists && !a.create_if_missing)
        return (a.ignore_if_missing ? settled : impossible)(`unable to open ${a.name}`);
      const options = { ...a, append_if_not_found: a.append_if_not_found || !file.exists };
      const { text, diff, modified, pruned } = setKeyValues(file.text, settings, options);
      if (text === file.text) return settled('');
      const changes = dict({ diff: a.show_changes ? printable(diff.join('')) : HIDDEN_CHANGES });
      const preview = a.show_changes ? printable(['\nPredicted diff:\n', ...diff].join('\r\t\t')) : '';
      const comment = `File ${a.name} is set to be changed (${modified} lines modified, ${pruned} deleted)${preview}`;
      return pending(comment, changes, async () => {
        await file.save(text);
        return succeeded(`Changed ${modified}, deleted ${pruned} lines`, changes);
      });
    },
  }),
};
