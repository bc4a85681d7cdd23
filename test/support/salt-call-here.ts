import { vi } from 'vitest';
import { execute } from '../../src/cli/command/command.js';
import { saltCallCommand } from '../../src/cli/salt-call/salt-call.js';

/** Runs `salt-call` in this process: the suite has hundreds of such steps, and starting Node is most of each. */
export async function saltCallHere(args: string[], cwd = process.cwd()) {
  const seen = { stdout: '', stderr: '' };
  const [home, environment] = [process.cwd(), { ...process.env }];
  const spies = (['stdout', 'stderr'] as const).map((stream) =>
    vi.spyOn(process[stream], 'write').mockImplementation((text, done) => {
      seen[stream] += text;
      if (typeof done === 'function') queueMicrotask(done);
      return true;
    }),
  );
  Object.assign(process.env, { TZ: 'UTC', LC_ALL: 'C.UTF-8' });
  process.chdir(cwd);
  try {
    const status = await execute(saltCallCommand, args, new AbortController().signal);
    return { status, ...seen };
  } finally {
    for (const spy of spies) spy.mockRestore();
    process.chdir(home);
    for (const name of Object.keys(process.env)) if (!(name in environment)) delete process.env[name];
    Object.assign(process.env, environment);
  }
}
