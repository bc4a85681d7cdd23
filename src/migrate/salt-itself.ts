import { existsSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { expandGlob } from '../config/expand-glob.js';
import type { Opts } from '../config/opts.js';
import { blocker, type MigrationFinding, type MigrationFindings, warning } from './findings.js';
import { childNamed, type OutlineEntry } from './outline.js';
import { readText } from './tree-file.js';
import type { NoteAt } from './values.js';

const SALTS_PACKAGE = /^salt(?:-(?:api|cloud|common|master|minion|ssh|syndic))?(?:$|[ =<>])/;
const SALTS_COMMAND =
  /(?:^|[\s;&|(`'"/])((?:bootstrap-salt\.sh|salt(?:-(?:call|cp|key|pip|run|ssh))?)(?=\s+[-\w'"*\\\ue000]))/;
const INSTALLS = /^(?:pkg\.(?:installed|latest)|pip\.installed)$/;
const RUNS = /^(?:cmd\.(?:run|wait)|cron\.present)$/;

/** Warns of a state that installs Salt or runs its commands, as it goes on doing so after the move. */
export function checkUseOfSalt(id: string, state: string, entry: OutlineEntry, note: NoteAt): void {
  const lists = ['pkgs', 'names'].flatMap((list) => childNamed(entry, list)?.children ?? []);
  const named = childNamed(entry, 'name');
  const subjects =
    lists.length > 0
      ? lists.map(({ key, value, offset }) => ({ text: (key ?? value)?.text ?? '', offset }))
      : [{ text: named ? [named.value?.text, ...named.lines].join('\n') : id, offset: (named ?? entry).offset }];
  for (const { text, offset } of subjects) {
    if (INSTALLS.test(state) && SALTS_PACKAGE.test(text.trim())) note(installsSalt(state), offset);
    const command = RUNS.test(state) ? commandOfSalt(text) : undefined;
    if (command) note(runsSalt(`${state} runs`, command), offset);
  }
}

function installsSalt(state: string): MigrationFinding {
  return warning('state', `${state} installs Salt itself. An upgrade of it may start Salt's daemon again.`);
}

function runsSalt(subject: string, command: string): MigrationFinding {
  return warning('state', `${subject} ${command}. That is Salt's own until its path leads to Saltpan's.`);
}

/** A bare `salt` is a common word, so it counts only where a command begins. */
function commandOfSalt(text: string): string | undefined {
  const command = SALTS_COMMAND.exec(text)?.[1];
  return command !== 'salt' || /(?:^|[\n;&|(`]|\bsudo|\/bin\/)\s*salt\s/.test(text) ? command : undefined;
}

/** Warns of the lines of a crontab or a script that run Salt's commands. */
export function checkCronFile(text: string, note: (finding: MigrationFinding, line: number) => void): void {
  for (const [at, line] of text.split('\n').entries()) {
    const command = /^\s*(?:[\d*][\d*,/-]*\s+\S+\s+\S+\s+\S+\s+\S+|@\w+)\s+(.*)/.exec(line)?.[1];
    const found = command && (commandOfSalt(command) ?? commandOfSalt(command.replace(/^\S+/, '')));
    if (found) note(runsSalt('A cron job runs', found), at + 1);
  }
}

/** Salt's packages ship a roster that is all comments, so only one with an entry counts. */
export function checkRosters(opts: Opts, findings: MigrationFindings): void {
  const folder = dirname(opts.get('conf_file'));
  const configured = ['roster_file', 'rosters'].flatMap((option) => opts.data.get(option) ?? []);
  const paths = ['roster', ...configured.filter((path) => typeof path === 'string')].map((path) =>
    resolve(folder, path),
  );
  for (const path of [...paths.filter(existsSync), ...expandGlob(join(folder, 'roster.d', '*'))]) {
    const note = findings.about(path);
    const line =
      readText({ path, shown: path }, note)
        ?.split('\n')
        .findIndex((text) => /^\s*[^#\s]/.test(text)) ?? -1;
    if (line !== -1)
      note(blocker('file', "There is no salt-ssh. The hosts of this roster need Salt's, or a minion."), line + 1);
  }
}
