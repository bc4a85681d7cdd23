import { spawn } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { freePort, killProcessesOf, OUR_TOOLS } from '../support/fleet.js';
import { tempFolder } from '../support/folders.js';

const SEPARATOR = '=== next block ===\n';

/** The page's output as a pattern, in which a line of `...` stands for any lines. */
function patternOf(shown: string) {
  const parts = shown.split(/^\.\.\.\n/m).map((part) => part.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'));
  return new RegExp(`^${parts.join('(?:.*\\n)*?')}$`);
}

test("the tutorial's commands work, and print what it shows", async () => {
  const home = tempFolder();
  onTestFinished(() => killProcessesOf(home));
  const page = readFileSync(new URL('../../docs/tutorial.md', import.meta.url), 'utf8')
    .replaceAll('14505', String(await freePort()))
    .replaceAll('14506', String(await freePort()))
    // The folder in their command lines lets the test end the daemons if a step fails.
    .replace(/^salt-\w+ -d$/gm, '$& -c $$SALT_CONFIG_DIR');
  const blocks = Array.from(page.matchAll(/^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```)?/gms));
  const script = blocks.map(([, commands]) => commands).join(`printf '${SEPARATOR}'\n`);
  const shell = spawn('bash', ['-ec', script], {
    env: { HOME: home, PATH: `${OUR_TOOLS}:${process.env.PATH}` },
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  onTestFinished(() => void shell.kill());
  const [stdout, stderr, status] = await Promise.all([
    text(shell.stdout),
    text(shell.stderr),
    new Promise((resolve) => shell.on('exit', resolve)),
  ]);

  // A quick minion logs that its key is waiting before `-d` has let go of the terminal.
  const complaints = stderr.replace(/^.*has not accepted this minion's key yet.*\n/m, '');
  expect({ status, complaints }, stdout).toEqual({ status: 0, complaints: '' });
  const printed = stdout.split(SEPARATOR);
  expect(printed).toHaveLength(blocks.length);
  for (const [at, [, commands, shown = '']] of blocks.entries())
    expect(printed[at], commands).toMatch(patternOf(shown));
  const [onMaster, onMinion] = stdout.match(/(?:[0-9a-f]{2}:){31}[0-9a-f]{2}/g) ?? [];
  expect(onMaster).toBeDefined();
  expect(onMinion).toBe(onMaster);
});
