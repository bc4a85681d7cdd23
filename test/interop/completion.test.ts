import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { Fleet, OUR_TOOLS, until } from '../support/fleet.js';
import { writeTree } from '../support/folders.js';

const SCRIPTS = fileURLToPath(new URL('../../conf/completion', import.meta.url));
const ODD_ID = `!;touch ran;:$(touch ran) 'x' "y"!`;

const SHELLS = [
  { shell: 'bash', start: 'bash --norc -i', setUp: `source ${SCRIPTS}/salt.bash` },
  { shell: 'zsh', start: 'zsh -f -i', setUp: `fpath=(${SCRIPTS} $fpath); autoload -U compinit; compinit -uD` },
];

for (const { shell, start, setUp } of SHELLS) {
  test.skipIf(spawnSync(shell, ['--version']).error)(`Tab completes in ${shell} on a terminal`, async () => {
    const fleet = Fleet.forTest();
    const master = await fleet.master();
    writeTree(join(master.root, 'pki/minions'), { [ODD_ID]: '' });
    const env = {
      PATH: `${OUR_TOOLS}:${process.env.PATH}`,
      HOME: fleet.dir,
      TERM: 'xterm',
      SALT_CONFIG_DIR: master.configDir,
    };
    const terminal = spawn('script', ['-qc', start, '/dev/null'], {
      cwd: fleet.dir,
      env,
      stdio: ['pipe', 'ignore', 'ignore'],
    });
    onTestFinished(() => void terminal.kill());
    terminal.stdin.write(`${setUp}; note() { printf '%s|' "$@" >> words; echo >> words; }; touch ready\n`);
    await until(() => existsSync(join(fleet.dir, 'ready')));
    const typed = [
      'salt --subs\t1 web1 saltuti\tis_run\t',
      'salt \t',
      "salt '\t",
      'salt "\t',
      'salt-run jobs.lookup_j\tmiss\tTrue',
    ];
    // Ctrl-A goes to the start of the line, so that the completed words are noted and not run.
    terminal.stdin.write(`${typed.map((line) => `${line}\u0001note \n`).join('')}exit\n`);
    await once(terminal, 'exit');
    expect(readFileSync(join(fleet.dir, 'words'), 'utf8').trim().split('\n')).toEqual([
      'salt|--subset|1|web1|saltutil.is_running|',
      ...Array(3).fill(`salt|${ODD_ID}|`),
      'salt-run|jobs.lookup_jid|missing=True|',
    ]);
    expect(existsSync(join(fleet.dir, 'ran'))).toBe(false);
  });
}
