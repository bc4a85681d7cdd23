import { type Args, p } from '../../plugin/params.js';
import { fileParam } from '../../system/files/arguments.js';
import { signatureParams } from '../../system/files/signatures.js';
import { ownerParams, verificationParams } from '../file/states/shared-params.js';
import { trimParam } from './formats/read.js';

export const extractedParams = {
  name: fileParam.path('The folder to extract into'),
  source: p.any('A salt://, HTTP(S) or local archive, or a list of which the first that exists is used'),
  ...verificationParams,
  source_hash_update: p.bool('Extract again when source_hash changes, even if every file is there').default(false),
  skip_files_list_verify: p
    .bool('Do nothing, not even download, while source_hash is that of the last extraction')
    .default(false),
  keep_source: p.bool("Leave the archive in the minion's cache").optional(),
  keep: p.bool('An older name for keep_source').default(true),
  archive_format: fileParam.text("tar or zip; by default, what the source's name suggests"),
  options: p.str('The usual options of tar or unzip, such as --strip-components=1 or --exclude').optional(),
  password: p.str('For a zip archive').optional(),
  extract_perms: p.bool('Use the modes in a zip archive').default(true),
  enforce_toplevel: p.bool('Refuse an archive unless all of it is in one folder').default(true),
  if_missing: fileParam.absolutePath('Do nothing if this path exists').optional(),
  overwrite: p.bool('Extract on every run').default(false),
  force: p.bool('Remove what is in the way and of the wrong kind').default(false),
  clean: p.bool("Before extracting, remove the archive's top-level files and folders").default(false),
  clean_parent: p.bool('Before extracting, remove the whole folder').default(false),
  ...ownerParams,
  enforce_ownership_on: fileParam
    .absolutePath('The path to give that owner and group, instead of all that was extracted')
    .optional(),
  trim_output: trimParam,
  list_options: p.ignored('The kind of compression is read from the archive.'),
  use_cmd_unzip: p.ignored('Zip archives are read without the unzip program.'),
  ...signatureParams,
};

export type ExtractedArgs = Args<typeof extractedParams>;
