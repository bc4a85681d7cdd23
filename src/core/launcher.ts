import { existsSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Script } from 'node:vm';

/** A daemon may never exit cleanly, so it saves its code once it has had time to start. */
const SAVE_AFTER_MS = 5000;
/** The build ends each bundle with a digest of it, which is this long. */
const DIGEST_LENGTH = 64;

/**
 * Runs a built program from V8's compiled code where that has been saved, which halves a command's start-up.
 * The code is kept beside the bundle, so only those who could change the program anyway can change it.
 */
export function launch(bundle: string, require: NodeJS.Require): void {
  // Salt's operators send this for a stack trace. Node would open a debugger that any local user could attach to.
  process.on('SIGUSR1', () => {});
  const saved = `${bundle}.${process.version}-${process.arch}.cache`;
  // The build makes sure that it is ASCII, which takes half the memory and needs no decoding.
  const source = readFileSync(bundle, 'latin1');
  // V8 compares only the source's length, and a daemon that stops after an upgrade saves the old release's code.
  const digest = source.slice(-DIGEST_LENGTH);
  const found = attempt(() => readFileSync(saved));
  const cachedData = found?.toString('latin1', 0, DIGEST_LENGTH) === digest ? found.subarray(DIGEST_LENGTH) : undefined;
  const script = new Script(source, { filename: bundle, cachedData });
  // V8 rejects code that was saved under other flags, which one odd first run must not make permanent.
  if (!cachedData || script.cachedDataRejected) {
    const save = (): void => saveCode(script, digest, saved);
    process.once('exit', save);
    setTimeout(save, SAVE_AFTER_MS).unref();
  }
  script.runInThisContext()(require, bundle);
}

/** What every minion process uses of Node. Once a flag has changed, V8 refuses Node's own compiled code for them. */
const NODE_MODULES = ['child_process', 'crypto', 'fs/promises', 'os', 'readline', 'timers/promises', 'worker_threads'];

/**
 * For a program that works in short bursts, before `launch`. Node 20 optimises functions so early that a third of a
 * state run's CPU time goes on code that the run ends too soon to gain from. Later releases wait longer by themselves.
 */
export function optimiseLater(require: NodeJS.Require): void {
  if (!process.version.startsWith('v20.')) return;
  for (const name of NODE_MODULES) require(`node:${name}`);
  (require('node:v8') as typeof import('node:v8')).setFlagsFromString('--interrupt-budget=800000');
}

function saveCode(script: Script, digest: string, path: string): void {
  const partial = `${path}.${process.pid}.${Math.random()}`;
  attempt(() => {
    // Opened first, so that a user who may not write here does not pay for collecting the code.
    writeFileSync(partial, '', { flag: 'wx', mode: 0o644 });
    writeFileSync(partial, Buffer.concat([Buffer.from(digest), script.createCachedData()]), { flush: true });
    renameSync(partial, path);
    removePartials(path);
  });
  attempt(() => rmSync(partial, { force: true }));
}

/** Removes what processes that were killed while saving left behind. */
function removePartials(path: string): void {
  for (const other of readdirSync(dirname(path)).map((name) => join(dirname(path), name))) {
    const pid = other.startsWith(path) && /^\.(\d+)\.[\d.e-]+$/.exec(other.slice(path.length))?.[1];
    if (pid && !existsSync(`/proc/${pid}`)) rmSync(other, { force: true });
  }
}

/** The program runs the same without its saved code, so no failure here is worth reporting. */
function attempt<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch {
    return undefined;
  }
}
