import { ArgumentError, CommandError } from '../../../core/errors.js';
import { runProgram } from '../../../core/process.js';
import { Param } from '../../../plugin/params.js';
import { type Plan, pending, type Report } from '../../../plugin/state.js';
import { isFile } from '../../../system/files/inspect.js';
import { followLinks } from '../../../system/files/paths.js';
import { str } from '../../../value/repr.js';
import { Dict, dict, type Value } from '../../../value/value.js';

/** The attributes that chattr can change. Others, such as `e` for extents, are the file system's own business. */
const SETTABLE = /[aAcCdDijPsStTu]/g;

function toLetters(value: Value): string {
  if (/^[aAcCdDeijPsStTu]*$/.test(str(value))) return str(value);
  throw new ArgumentError('must be made of the letters aAcCdDeijPsStTu');
}

export function attributeLetters(doc: string): Param<string> {
  return new Param(doc, 'text', toLetters);
}

async function run(argv: readonly string[]): Promise<string> {
  const { retcode, stdout, stderr } = await runProgram(argv);
  if (retcode !== 0) throw new CommandError(stderr.toString().trim() || `${argv[0]} failed`);
  return stdout.toString();
}

/** A file's Linux attributes, as the letters that lsattr shows. */
async function readAttributes(path: string): Promise<string> {
  const [flags = ''] = (await run(['lsattr', '-d', '--', path])).split(' ', 1);
  return flags.replaceAll('-', '');
}

/** The arguments for chattr that turn one set of attributes into the other; none if they agree. */
function attributeChanges(present: string, wanted: string): string[] {
  const [added, removed] = [lacking(present, wanted), lacking(wanted, present)];
  return [...(added ? [`+${added}`] : []), ...(removed ? [`-${removed}`] : [])];
}

function lacking(letters: string, from: string): string {
  return (from.match(SETTABLE) ?? []).filter((letter) => !letters.includes(letter)).join('');
}

/** `path` must be absolute. */
async function changeAttributes(path: string, changes: readonly string[]): Promise<void> {
  if (changes.length > 0) await run(['chattr', ...changes, path]);
}

/** Adds a file's attributes to the plan for the rest of it. */
export async function withAttributes(plan: Plan, name: string, wanted: string): Promise<Plan> {
  const old = isFile(name) ? await readAttributes(followLinks(name)) : '';
  const differs = attributeChanges(old, wanted).length > 0;
  const { result, comment, changes } = plan.predicted;
  if (result === false || (result === true && !(differs && isFile(name)))) return plan;
  const predicted = differs && isFile(name) ? new Dict(changes).set('attrs', wanted) : changes;
  return pending(result ? `The file ${name} is set to be changed` : comment, predicted, async () => {
    const report = await applyUnlocked(plan, name, old, wanted);
    if (!report.result || !differs) return report;
    const attrs = dict({ old, new: wanted });
    return { ...report, comment: `File ${name} updated`, changes: new Dict(report.changes).set('attrs', attrs) };
  });
}

/** An immutable or append-only file cannot be replaced, and its replacement starts with no attributes. */
async function applyUnlocked(plan: Plan, name: string, old: string, wanted: string): Promise<Report> {
  await changeAttributes(followLinks(name), attributeChanges(old, old.replace(/[ia]/g, '')));
  let report: Report | undefined;
  try {
    report = await plan.apply();
    return report;
  } finally {
    const path = followLinks(name);
    if (isFile(path))
      await changeAttributes(path, attributeChanges(await readAttributes(path), report?.result ? wanted : old));
  }
}
