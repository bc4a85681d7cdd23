import { existsSync } from 'node:fs';
import { readFile, writeFile } from 'node:fs/promises';
import { defineState, p, pending, settled, succeeded } from 'saltpan';

export const shown = defineState({
  summary: 'Keep one line of text in a file.',
  params: { name: p.str('The file'), text: p.str('The line') },
  plan: async ({ name, text }) => {
    const old = existsSync(name) ? (await readFile(name, 'utf8')).trimEnd() : null;
    if (old === text) return settled('The banner is up to date');
    const changes = { old, new: text };
    return pending('The banner would be written', changes, async () => {
      await writeFile(name, `${text}\n`);
      return succeeded('The banner was written', changes);
    });
  },
});
