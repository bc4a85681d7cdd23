import { type Args, mustBe, Param, p } from '../../plugin/params.js';

const LONGEST_SECONDS = 86_400;

/** The runner passes these on to each minion. */
export const compareParams = {
  saltenv: p.str('The environment to take states from').optional(),
  pillarenv: p.str('The environment to take pillar from').optional(),
  values: p.bool('Show the values that differ, which may be secrets').default(false),
  render_timeout: new Param('Seconds that each product may take to render', 'integer', (value) => {
    if (typeof value === 'number' && value > 0 && value <= LONGEST_SECONDS) return value;
    throw mustBe(`a whole number of seconds from 1 to ${LONGEST_SECONDS}`, value);
  }).default(300),
};

export type CompareRequest = Args<typeof compareParams>;
