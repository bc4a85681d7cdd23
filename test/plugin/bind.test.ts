import { expect, test } from 'vitest';
import { bind } from '../../src/plugin/bind.js';
import { p } from '../../src/plugin/params.js';
import { Dict, dict, type Value } from '../../src/value/value.js';

const params = {
  name: p.str('A name'),
  count: p.int('A count').default(1),
  user: p.str('A user').optional(),
  selinux: p.unsupported('There is no SELinux support.'),
  use_vt: p.ignored('No terminal is used.', false),
};

function attempt(args: Value[], kwargs = new Dict(), toleratesUnknown = false) {
  const warnings: string[] = [];
  return { ...bind(params, { args, kwargs }, { warn: (text) => warnings.push(text), toleratesUnknown }), warnings };
}

test('arguments bind by position or keyword, and are as lenient as YAML needs', () => {
  expect(attempt([644], dict({ count: '3' }))).toMatchObject({ name: '644', count: 3, user: null, warnings: [] });
});

test.each<[Value[], Dict, string]>([
  [[], dict(), "missing 1 required positional argument: 'name'"],
  [['a'], dict({ name: 'b' }), "got multiple values for argument 'name'"],
  [['a'], dict({ usr: 'b' }), "unexpected keyword argument 'usr'. Did you mean 'user'?"],
  [['a'], new Dict([['constructor', 1]]), "unexpected keyword argument 'constructor'"],
  [['a', '1.5'], dict(), "The argument 'count' must be a whole number"],
  [['a', 1, 'u', null, false, 6], dict(), 'takes 5 positional arguments but 6 were given'],
  [['a'], dict({ selinux: 'x' }), "The argument 'selinux' is not supported. There is no SELinux support."],
])('a bad call %# is explained', (args, kwargs, message) => {
  expect(() => attempt(args, kwargs)).toThrow(message);
});

test('arguments with no effect get a warning unless they are at their default', () => {
  expect(attempt(['a'], dict({ use_vt: false, selinux: null })).warnings).toEqual([]);
  expect(attempt(['a'], dict({ use_vt: true, cuont: 2 }), true).warnings).toEqual([
    "The argument 'cuont' is unknown and has no effect. Did you mean 'count'?",
    "The argument 'use_vt' has no effect. No terminal is used.",
  ]);
});

test('a default mapping is fresh for each call', () => {
  const open = { rest: p.rest('More'), options: p.dict('Options').default(new Dict()) };
  const call = () => bind(open, { args: [1, 2], kwargs: new Dict() }, { warn: () => {} });
  call().options.set('left', 'over');
  expect([call().rest, call().options.size]).toEqual([[1, 2], 0]);
});
