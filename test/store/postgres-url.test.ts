import { expect, test } from 'vitest';
import { Servers } from '../../src/store/postgres/servers.js';

test.each([
  ['salt:a,b@db1:1/salt', 'db1:1'],
  ['salt:a,b@db1:1,db2:2,[::1]:3/salt?target_session_attrs=read-write&connect_timeout=2', 'db1:1, db2:2, ::1:3'],
  ['db1,db2:2/salt?sslmode=require', 'db1:5432, db2:2'],
  ['salt@db1,db2/salt?port=7', 'db1:7, db2:7'],
  ['/salt?host=db1,/run/postgresql&port=1,2', 'db1:1, /run/postgresql:2'],
  ['salt@%2Frun%2Fpostgresql:1,db2:2/salt', '/run/postgresql:1, db2:2'],
  ['salt@db1:1,db2:2?target_session_attrs=primary', 'db1:1, db2:2'],
])('%s names its servers as it does to libpq', (url, servers) => {
  expect(new Servers(`postgresql://${url}`).name).toBe(`(PostgreSQL at ${servers}, database salt)`);
});

test.each([
  ['db1,db2/salt?port=1,2,3', 'it has 3 ports for 2 hosts'],
  ['salt:pass,word/x', 'is not a usable PostgreSQL URL.'],
  ['db1,db2/salt?target_session_attrs=standby', 'must be one of any, primary, read-write'],
  ['db1/salt?connect_timeout=soon', 'connect_timeout must be in whole seconds'],
])('%s is refused', (url, message) => {
  expect(() => new Servers(`postgresql://${url}`)).toThrow(message);
});
