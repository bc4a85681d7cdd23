import { expect, test } from 'vitest';
import { compileTarget } from '../../../src/languages/target/match.js';
import { TargetError } from '../../../src/languages/target/matcher.js';
import { expandNodegroups } from '../../../src/languages/target/nodegroups.js';
import { loadYaml } from '../../../src/languages/yaml/load.js';
import { expectRecorded } from '../../value/recorded.js';

const data = (text) => loadYaml(text, 'data');
const web1 = {
  id: 'web1',
  grains: data('{os: Debian, roles: [web, cache], ipv4: [10.1.2.3], ipv6: ["fe80::1"], url: "http://a", cpus: 2}'),
  pillar: data('{app: {tier: Gold}}'),
};
const nodegroups = data(`
  webs: 'web* and G@os:Debian'
  named: [db1, web1]
  spaced: db1 db2
  pattern: 'web[0-9]+'
  either: [L@web1, or, L@db1]
  nested: 'N@named and not N@spaced'
  empty:
  loop: N@back
  back: 'x or N@loop'
`);

test.each([
  ['glob', 'w?b[0-9]', true],
  ['glob', 'WEB1', false],
  ['list', 'db1,web1', true],
  ['list', ['web', 'web10'], false],
  ['pcre', 'web', true],
  ['pcre', 'eb1', false],
  ['grain', 'os:deb*', true],
  ['grain', 'OS:Debian', false],
  ['grain', 'roles:cache', true],
  ['grain', 'url:http://a', true],
  ['grain', 'cpus:2', true],
  ['grain_pcre', 'os:(?:Ubuntu|Debian)', true],
  ['grain_pcre', 'os:\\D+$', true],
  ['pillar', 'app:tier:g*', true],
  ['pillar_exact', 'app:tier:g*', false],
  ['pillar_exact', 'app:tier:gold', true],
  ['ipcidr', '10.0.0.0/8', true],
  ['ipcidr', '10.1.2.0/255.255.255.252', true],
  ['ipcidr', '10.1.2.4', false],
  ['ipcidr', 'fe80:0::1', true],
  ['ipcidr', '2001:db8::/32', false],
  ['compound', 'web1 or db1 and db2', true],
  ['compound', '( web1 or db1 ) and db2', false],
  ['compound', 'not db* and S@10.0.0.0/8 and J@app:tier:^G', true],
  ['compound', 'web* not E@.*1', false],
  ['compound', 'I|@app|tier|Gold', true],
  ['compound', ['G@os:Debian', 'and', 'L@a b,web1'], true],
  ['compound', 'N@either and db*', false],
  ['compound_pillar_exact', 'I@app:tier:g*', false],
  ['compound_pillar_exact', 'I@app:tier:Gold', true],
  ['nodegroup', 'webs', true],
  ['nodegroup', 'spaced', false],
  ['nodegroup', 'pattern', true],
  ['nodegroup', 'nested', true],
  ['nodegroup', 'empty', false],
])('%s %j', (type, expression, expected) => {
  expect(compileTarget(expression, type, { nodegroups })(web1)).toBe(expected);
});

test('grain and pillar paths agree with Salt', () => {
  expectRecorded('data-target', (text, target, type) => compileTarget(target, type)({ id: 'x', pillar: data(text) }));
});

test.each([
  ['G@os:Debian', undefined],
  ['not I@a:b', undefined],
  ['S@10.0.0.0/8 and web1', undefined],
  ['G@os:Debian and db1', false],
  ['G@os:Debian or web1', true],
])('without data, %s is %s', (expression, expected) => {
  expect(compileTarget(expression, 'compound')({ id: 'web1' })).toBe(expected);
});

test.each([
  ['compound', 'web1 db1', "expected 'and' or 'or', but found 'db1' at word 2"],
  ['compound', 'web1 and', 'expected a target, but it ends'],
  ['compound', '(web1 or db1)', 'Put spaces around parentheses'],
  ['compound', '( web1', "')'"],
  ['compound', '', 'expected a target'],
  ['compound', 'R@%web', "'R@' is not supported"],
  ['compound', `${'not '.repeat(5000)}x`, 'nested more than 100 levels deep, at word 102'],
  ['compound', 'not N@web', "There is no nodegroup 'web'. Did you mean 'webs'?"],
  ['nodegroup', 'loop', 'loop -> back -> loop'],
  ['pcre', '*', 'nothing to repeat'],
  ['grain', 'Debian', 'key:value'],
  ['grain', '*:'.repeat(5000), 'at most 64 parts'],
  ['ipcidr', '10.0.0.0/33', 'not an IP address'],
  ['grains', 'a:b', "Did you mean 'grain'?"],
])('explains bad target %#', (type, expression, reason) => {
  const compile = () => compileTarget(expression, type, { nodegroups });
  expect(compile).toThrow(TargetError);
  expect(compile).toThrow(reason);
});

test('an expanded nodegroup needs no definitions', () => {
  expect(expandNodegroups(['N@nested'], nodegroups).join(' ')).toBe('( ( L@db1,web1 ) and not ( L@db1,db2 ) )');
});
