import { readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { Script } from 'node:vm';

/** A daemon may never exit cleanly, so it saves its code once it has had time to start. */
const SAVE_AFTER_MS = 5000;

/**
 * Runs a built program from V8's compiled code where that has been saved, which halves a command's start-up.
 * The code is kept beside the bundle, so only those who could change the program anyway can change it.
 */
export function launch(bundle: string, require: NodeJS.Require): void {
  const saved = `${bundle}.${process.version}-${process.arch}.cache`;
  const cachedData = attempt(() => readFileSync(saved));
  const script = new Script(readFileSync(bundle, 'utf8'), { filename: bundle, cachedData });
  if (!cachedData) {
    const save = (): void => saveCode(script, saved);
    process.once('exit', save);
    setTimeout(save, SAVE_AFTER_MS).unref();
  }
  script.runInThisContext()(require, bundle);
}

function saveCode(script: Script, path: string): void {
  const partial = `${path}.${process.pid}.${Math.random()}`;
  attempt(() => {
    // Opened first, so that a user who may not write here does not pay for collecting the code.
    writeFileSync(partial, '', { flag: 'wx', mode: 0o644 });
    writeFileSync(partial, script.createCachedData(), { flush: true });
    renameSync(partial, path);
  });
  attempt(() => rmSync(partial, { force: true }));
}

/** The program runs the same without its saved code, so no failure here is worth reporting. */
function attempt<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch {
    return undefined;
  }
}
