import { CommandError } from '../../../core/errors.js';
import type { Context } from '../../../plugin/context.js';
import { type Args, p } from '../../../plugin/params.js';
import {
  defineState,
  failed,
  impossible,
  type Plan,
  pending,
  type StateSite,
  type StateTable,
  settled,
  succeeded,
} from '../../../plugin/state.js';
import { fileParam } from '../../../system/files/arguments.js';
import { unifiedDiff } from '../../../system/files/diff.js';
import { isDirectory } from '../../../system/files/inspect.js';
import { bareLines, joinLines, terminated } from '../../../system/files/lines.js';
import { parentOf, requireAbsolute } from '../../../system/files/paths.js';
import { makeFolders } from '../../../system/files/permissions.js';
import { readTextFile, type TextFile } from '../../../system/files/text-file.js';
import { printable } from '../../../value/encodings.js';
import { str } from '../../../value/repr.js';
import { DistinctValues } from '../../../value/set.js';
import { Dict, dict, sequenceOf, type Value } from '../../../value/value.js';
import { heldExactly, heldLoosely } from '../edits/held-text.js';
import { accumulatorsFor } from '../operations/accumulators.js';
import { HIDDEN_CHANGES } from '../operations/describe-change.js';
import { editedFile, makedirs, showChangesParam } from './shared-params.js';
import { sourceTexts, textSourceParams } from './source-texts.js';

const additionParams = {
  ...editedFile,
  text: p.list('The text, or a list of pieces that are each added if missing').optional(),
  makedirs,
  ...textSourceParams,
  ...showChangesParam,
};

type AdditionArgs = Args<typeof additionParams>;

async function piecesToAdd(a: AdditionArgs, ctx: Context, site: StateSite): Promise<string[]> {
  requireAbsolute(a.name);
  const fetched = await sourceTexts(a, ctx, site);
  if (fetched.length > 0) return fetched;
  if (a.text === null) throw new CommandError('No text found. Nothing added');
  return a.text.map(str);
}

interface Addition {
  readonly file: TextFile;
  readonly edited: string;
  readonly diff: () => string;
  readonly comment: string;
}

function planAddition(a: AdditionArgs, { file, edited, diff, comment }: Addition): Plan {
  const { name } = a;
  if (file.exists && edited === file.text) return settled(`File ${name} is in correct state`);
  const changes = edited === file.text ? dict({ new: name }) : dict({ diff: a.show_changes ? diff() : HIDDEN_CHANGES });
  const dryRunComment = `File ${name} is set to be ${file.exists ? 'updated' : 'created'}`;
  return pending(dryRunComment, file.exists ? changes : dict({ new: name }), async () => {
    if (a.makedirs) makeFolders(parentOf(name));
    if (!isDirectory(parentOf(name))) return failed(`${name}: file not found`);
    await file.save(edited);
    return succeeded(comment, changes);
  });
}

/** The states that a `require_in` or `watch_in` names. */
function laterStates(chunk: Dict): Value[] {
  const requisites = ['require_in', 'watch_in'].flatMap((kind) => sequenceOf(chunk.get(kind)) ?? []);
  return requisites.flatMap((requisite) => (requisite instanceof Dict ? [...requisite.values()] : [requisite]));
}

export const textStates: StateTable = {
  append: defineState({
    summary: 'Add text to the end of a file unless it is there.',
    params: {
      ...additionParams,
      ignore_whitespace: p.bool('Count it as there if only its spacing differs').default(true),
    },
    async plan(a, ctx, site) {
      const pieces = await piecesToAdd(a, ctx, site);
      const file = readTextFile(a.name);
      const held = (a.ignore_whitespace ? heldLoosely : heldExactly)(file.text, pieces);
      const lines = pieces.filter((piece) => !held.has(piece)).flatMap(bareLines);
      const edited = lines.length === 0 ? file.text : terminated(file.text) + joinLines(lines);
      const diff = (): string => printable(unifiedDiff(bareLines(file.text), bareLines(edited)).join('\n'));
      return planAddition(a, { file, edited, diff, comment: `Appended ${lines.length} lines` });
    },
  }),

  prepend: defineState({
    summary: 'Add text to the start of a file unless it is there.',
    params: { ...additionParams, header: p.bool('Count it as there only if it is at the very start').default(false) },
    async plan(a, ctx, site) {
      const pieces = await piecesToAdd(a, ctx, site);
      const file = readTextFile(a.name);
      const held = heldLoosely(file.text, a.header ? [] : pieces);
      const lines = pieces.filter((piece) => !held.has(piece)).flatMap(bareLines);
      const isHeaded = a.header && joinLines(bareLines(file.text).slice(0, lines.length)) === joinLines(lines);
      const edited = isHeaded ? file.text : joinLines(lines) + file.text;
      return planAddition(a, {
        file,
        edited,
        diff: () => file.diff(edited),
        comment: `Prepended ${lines.length} lines`,
      });
    },
  }),

  accumulated: defineState({
    summary: 'Gather text for a later file.managed, whose template sees it as `accumulator`, or file.blockreplace.',
    params: {
      name: p.str('The name to gather it under'),
      filename: fileParam.path('The file that the later state manages'),
      text: p.any('The text, or a list of pieces'),
    },
    toleratesUnknown: true,
    // This only takes a note for the rest of the run, which a dry run needs too.
    plan({ name, filename, text }, ctx, site) {
      if (text === null) return impossible('No text supplied for accumulator');
      const readers = laterStates(site.chunk);
      if (readers.length === 0) return impossible(`Orphaned accumulator ${name} in ${site.sls}:${site.id}`);
      const accumulators = accumulatorsFor(ctx, filename);
      const accumulator = accumulators.get(name) ?? { texts: new DistinctValues(), readers: new Set() };
      accumulators.set(name, accumulator);
      for (const reader of readers) accumulator.readers.add(reader);
      const known = accumulator.texts.items.length;
      for (const item of sequenceOf(text) ?? [text]) accumulator.texts.add(item);
      return settled(
        accumulator.texts.items.length > known ? `Accumulator ${name} for file ${filename} was charged by text` : '',
      );
    },
  }),
};
