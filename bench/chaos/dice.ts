/** Gives a whole number below the bound. */
export type Dice = (below: number) => number;

/** The same seed gives the same numbers. */
export function dice(seed: number): Dice {
  let state = seed;
  return (below) => {
    state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0;
    return Math.floor((state / 2 ** 32) * below);
  };
}
