/** A result that is a promise only when something had to be waited for. */
export type Awaitable<T> = T | Promise<T>;

/** Applies `next` at once when the value is ready, so that code which never waits stays synchronous. */
export function andThen<T, U>(value: Awaitable<T>, next: (ready: T) => Awaitable<U>): Awaitable<U> {
  return value instanceof Promise ? value.then(next) : next(value);
}
