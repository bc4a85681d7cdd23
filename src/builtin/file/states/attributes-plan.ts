import type { Param } from '../../../plugin/params.js';
import { type Plan, pending, type Report } from '../../../plugin/state.js';
import { isFile } from '../../../system/files/inspect.js';
import { followLinks } from '../../../system/files/paths.js';
import { Dict, dict } from '../../../value/value.js';
import { attributeChanges, attributeLetters, changeAttributes, readAttributes } from '../operations/attributes.js';

export const attributesParam: Param<string | null> = attributeLetters(
  'The Linux attributes that it should have, and no others, as letters for chattr',
).optional();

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
