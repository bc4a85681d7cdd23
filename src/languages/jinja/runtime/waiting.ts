import type { Awaitable } from '../../../core/awaitable.js';

/** Repeats `step` until it gives an answer. No promise is made unless a step has to wait. */
export function until<T>(step: () => Awaitable<T | undefined>): Awaitable<T> {
  for (;;) {
    const answer = step();
    if (answer instanceof Promise) return resume(answer, step);
    if (answer !== undefined) return answer;
  }
}

async function resume<T>(pending: Promise<T | undefined>, step: () => Awaitable<T | undefined>): Promise<T> {
  let answer: T | undefined = await pending;
  while (answer === undefined) {
    const next = step();
    answer = next instanceof Promise ? await next : next;
  }
  return answer;
}

/** Maps the items one after another. No promise is made unless one of them has to wait. */
export function mapInTurn<T, U>(items: readonly T[], convert: (item: T) => Awaitable<U>): Awaitable<U[]> {
  const results: U[] = [];
  for (const item of items) {
    const result = convert(item);
    if (result instanceof Promise) return finishMapping(items, convert, results, result);
    results.push(result);
  }
  return results;
}

async function finishMapping<T, U>(
  items: readonly T[],
  convert: (item: T) => Awaitable<U>,
  results: U[],
  pending: Promise<U>,
): Promise<U[]> {
  results.push(await pending);
  for (const item of items.slice(results.length)) results.push(await convert(item));
  return results;
}
