import type { Context } from '../../plugin/context.js';
import { type Args, p } from '../../plugin/params.js';
import { defineState, impossible, type Plan, pending, type Report, type StateTable } from '../../plugin/state.js';
import { compileRegex } from '../../value/regex.js';
import { str } from '../../value/repr.js';
import { Dict, dict, sequenceOf, type Value } from '../../value/value.js';
import { retry } from './retry.js';

const params = {
  name: p.str('An HTTP or HTTPS URL'),
  match: p.str('Text that the body must hold').optional(),
  match_type: p.oneOf('Whether that is plain text or a regular expression', ['string', 'pcre']).default('string'),
  status: p.any('The status that the answer must have').default(null),
  status_type: p.oneOf('Whether that is one, several or a pattern', ['string', 'list', 'pcre']).default('string'),
  wait_for: p.number('Seconds to keep trying until the answer is as wanted').optional(),
  request_interval: p.number('Seconds between tries').default(0.2),
  kwargs: p.extra('Arguments of the function http.query'),
};

type QueryArgs = Args<typeof params>;
type Finding = readonly [holds: boolean, comment: string];

function finding(holds: boolean, subject: string): Finding {
  return [holds, `${subject} was ${holds ? '' : 'not '}found.`];
}

function judgeBody(wanted: string, { match_type }: QueryArgs, body: string): Finding {
  if (match_type === 'string') return finding(body.includes(wanted), `Match text "${wanted}"`);
  return finding(compileRegex(wanted).search(body) !== undefined, `Match pattern "${wanted}"`);
}

function judgeStatus(wanted: Value, { status_type }: QueryArgs, status: string): Finding {
  if (status_type === 'string') return finding(status === str(wanted), `Status ${str(wanted)}`);
  if (status_type === 'pcre') {
    return finding(compileRegex(str(wanted)).search(status) !== undefined, `Status pattern "${str(wanted)}"`);
  }
  if ((sequenceOf(wanted) ?? [wanted]).map(str).includes(status)) return finding(true, `Status ${status}`);
  return [false, `Statuses ${str(wanted)} were not found.`];
}

function judge(a: QueryArgs, data: Dict): Report {
  const findings = [
    ...(a.match === null ? [] : [judgeBody(a.match, a, str(data.get('text') ?? ''))]),
    ...(a.status === null ? [] : [judgeStatus(a.status, a, str(data.get('status') ?? ''))]),
  ];
  const result = findings.every(([holds]) => holds);
  const cause = !result && data.has('error') ? `\n${str(data.get('error') ?? '')}` : '';
  const comment = findings.map(([, text]) => text).join(' ') + cause;
  return { result, comment, changes: new Dict(), extra: dict({ data }) };
}

function planQuery(a: QueryArgs, ctx: Context): Plan {
  if (a.match === null && a.status === null) {
    return impossible(' Either match text (match) or a status code (status) is required.');
  }
  const request = new Dict(a.kwargs).set('text', true).set('status', true);
  const ask = async (): Promise<Report> => judge(a, p.dict('').coerce(await ctx.call('http.query', [a.name], request)));
  return pending(`${judge(a, new Dict()).comment} (TEST MODE)`, new Dict(), () =>
    retry(a, ctx.signal, ask, ({ result }) => result === true),
  );
}

export const states: StateTable = {
  query: defineState({ summary: 'Fail unless a URL answers with some text or status.', params, plan: planQuery }),
  wait_for_successful_query: defineState({
    summary: 'Wait until a URL answers with some text or status.',
    params: { ...params, wait_for: params.wait_for.default(300) },
    plan: planQuery,
  }),
};
