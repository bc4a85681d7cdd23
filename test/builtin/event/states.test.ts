import { expect, test } from 'vitest';
import { masterless } from '../../support/masterless.js';

test('event.watch fires only when what it watches has changed', async () => {
  const announce = `
changed: test.succeed_with_changes
unchanged: test.succeed_without_changes
shop/new: {event.watch: [data: {release: 42}, watch: [changed]]}
shop/old: {event.watch: [watch: [unchanged]]}`;
  const { call } = await masterless({ states: { 'announce.sls': announce } });
  const [, , fired, quiet] = Object.values(await call('state.apply', ['announce']));
  expect(fired).toMatchObject({ comment: 'Event fired', changes: { tag: 'shop/new', data: { release: 42 } } });
  expect(quiet).toMatchObject({ result: true, comment: '' });
  expect(quiet).toHaveProperty('changes', {});
});
