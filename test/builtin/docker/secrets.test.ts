import { expect, test } from 'vitest';
import { withoutSecrets } from '../../../src/builtin/docker/secrets.js';
import { toPlain, toValue } from '../../support/values.js';

test.each([
  [
    ['DB_PASSWORD=two words', 'PASSWORD=', 'LANG=C'],
    ['DB_PASSWORD=#', 'PASSWORD=', 'LANG=C'],
  ],
  [['OPTS=-Xmx1g -Ddb.password=x -v'], ['OPTS=-Xmx1g -Ddb.password=# -v']],
  [
    ['redis', '--requirepass', 'x', '--no-auth', '--port', '1'],
    ['redis', '--requirepass', '#', '--no-auth', '--port', '1'],
  ],
  ["run --api-key 'two words' --fast", 'run --api-key # --fast'],
  ['curl -H "Authorization: Bearer x" web', 'curl -H "Authorization: Bearer #" web'],
  ['{"Username": "me", "Secret": "x\\"y"}', '{"Username": "me", "Secret": "#"}'],
  ['pg://u:x@y@h/db https://x@git/a?token=x', 'pg://u:#@h/db https://#@git/a?token=#'],
  ['http://web:80/a@b', 'http://web:80/a@b'],
  [
    { 'splunk-token': 'x', 'max-size': '1m', 'image.authors': 'ann' },
    { 'splunk-token': '#', 'max-size': '1m', 'image.authors': 'ann' },
  ],
  [{ token: { old: null, new: 'x' } }, { token: { old: null, new: '#' } }],
])('%j is shown as %j', (given, shown) => {
  expect(toPlain(withoutSecrets(toValue(given)))).toEqual(
    JSON.parse(JSON.stringify(shown).replaceAll('#', '<redacted>')),
  );
});
