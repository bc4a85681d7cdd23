import { open, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { locateNoRoom } from '../../../core/full-disk.js';
import { splitWords } from '../../../core/shell-words.js';
import { temporaryForProgram } from '../../../core/temporary-files.js';
import type { Context } from '../../../plugin/context.js';
import { type Args, p } from '../../../plugin/params.js';
import { failed, type Report } from '../../../plugin/state.js';
import { fileParam } from '../../../system/files/arguments.js';
import type { Content } from '../../../system/files/content.js';
import { type FileAccess, fill } from '../../../system/files/replace-file.js';
import { str } from '../../../value/repr.js';
import { Dict, dict, truthy } from '../../../value/value.js';

export const checkCommandParams = {
  check_cmd: p
    .strings('A command that must accept the new content first; the path of a temporary copy is appended to it')
    .default(null),
  tmp_dir: fileParam.text('Where to put the copy for check_cmd'),
  tmp_ext: fileParam.text('An ending for the name of that copy', ''),
};

/** The state's failure if a check refuses the content. */
export async function checkContent(
  ctx: Context,
  content: Content,
  { uid = -1, gid = -1, mode = 0o600 }: FileAccess,
  { check_cmd, tmp_dir, tmp_ext }: Args<typeof checkCommandParams>,
): Promise<Report | undefined> {
  const commands = check_cmd.filter(Boolean);
  if (commands.length === 0) return undefined;
  const copy = temporaryForProgram(tmp_dir ?? tmpdir(), tmp_ext ?? '');
  const file = await open(copy, 'wx', 0o600);
  try {
    try {
      await fill(file, content);
      await file.chown(uid, gid);
      // The real file may rely on its folder to keep other users out.
      await file.chmod(mode & 0o770);
    } catch (error) {
      throw locateNoRoom(error, copy);
    } finally {
      await file.close();
    }
    for (const command of commands) {
      const ran = await ctx.call('cmd.run_all', [[...splitWords(command), copy]]);
      if (!(ran instanceof Dict) || ran.get('retcode') !== 0) return refusal(ran instanceof Dict ? ran : new Dict());
    }
    return undefined;
  } finally {
    await rm(copy, { force: true });
  }
}

function refusal(ran: Dict): Report {
  const output = [ran.get('stdout') ?? '', ran.get('stderr') ?? ''].filter(truthy).map(str);
  return { ...failed(['check_cmd execution failed', ...output].join('\n')), extra: dict({ skip_watch: true }) };
}
