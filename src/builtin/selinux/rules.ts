// The rules that label files and ports share one shape: ask `semanage` for a rule, and make one change.
import type { Context } from '../../plugin/context.js';
import { mappingOf } from '../../plugin/perform.js';
import { failed, type Plan, pending, succeeded } from '../../plugin/state.js';
import { safe } from '../../system/command/tool.js';
import { str } from '../../value/repr.js';
import { type Dict, dict } from '../../value/value.js';

export const sel_type = safe.word('The SELinux type');

interface RuleChange {
  /** The function that makes the change, which answers as `cmd.run_all` does. */
  readonly fun: string;
  readonly kwargs: Dict;
  readonly failure: string;
  /** A dry run reports these changes. */
  readonly predicted?: Dict;
  readonly changes: (answer: Dict) => Dict | Promise<Dict>;
}

/** As in Salt, a change has no comment. */
export function planRuleChange(ctx: Context, { fun, kwargs, failure, predicted = dict(), changes }: RuleChange): Plan {
  return pending('', predicted, async () => {
    const answer = mappingOf(await ctx.call(fun, [], kwargs));
    if (answer.get('retcode') !== 0) return failed(`${failure}: ${str(answer.get('stderr') ?? '')}`);
    return succeeded('', await changes(answer));
  });
}
