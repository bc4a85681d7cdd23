import { CommandError } from '../../../core/errors.js';
import { p } from '../../../plugin/params.js';
import { defineState, pending, type StateSpec, settled, succeeded } from '../../../plugin/state.js';
import { fileParam } from '../../../system/files/arguments.js';
import { hashOf } from '../../../system/files/content.js';
import { isFile } from '../../../system/files/inspect.js';
import { saveEdited } from '../../../system/files/text-file.js';
import { traverse } from '../../../value/lookup.js';
import { str } from '../../../value/repr.js';
import { Dict, dict } from '../../../value/value.js';

export const decode: StateSpec = defineState({
  summary: 'Keep a file whose content is given in base64.',
  params: {
    name: fileParam.absolutePath('The file'),
    encoded_data: fileParam.text('The content'),
    contents_pillar: fileParam.text('The pillar key that holds it'),
    encoding_type: p.oneOf('How it is encoded', ['base64']).default('base64'),
    checksum: p.str('The kind of checksum to report').default('md5'),
  },
  plan(a, ctx) {
    if ((a.encoded_data === null) === (a.contents_pillar === null)) {
      throw new CommandError("Specify either the 'encoded_data' or 'contents_pillar' argument.");
    }
    const given = a.encoded_data ?? traverse(ctx.pillar, a.contents_pillar);
    if (given === undefined) throw new CommandError('Pillar data not found.');
    const encoded = str(given).replace(/\s/g, '');
    if (!/^[\w+/-]*={0,2}$/.test(encoded)) throw new CommandError('The data is not valid base64.');
    const content = Buffer.from(encoded, 'base64');
    const [old, hash] = [isFile(a.name) ? hashOf({ path: a.name }, a.checksum) : null, hashOf(content, a.checksum)];
    if (old === hash) return settled('File is in the correct state.');
    const changes = dict({ old, new: hash });
    return pending('File is set to be updated.', old === null ? new Dict() : changes, async () => {
      await saveEdited(a.name, content);
      return succeeded('File was updated.', changes);
    });
  },
});
