const SECONDS_IN: ReadonlyMap<string, number> = new Map([
  ['', 1],
  ['s', 1],
  ['m', 60],
  ['h', 3600],
  ['d', 86_400],
]);

/** Reads a duration such as `90`, `30m` or `1d12h`. Returns zero for any other text. */
export function secondsIn(duration: string): number {
  const parts = /^(\d+(\.\d+)?[smhd])+$|^\d+$/.test(duration) ? [...duration.matchAll(/([\d.]+)([smhd]?)/g)] : [];
  return parts.reduce((sum, [, count, unit = '']) => sum + Number(count) * (SECONDS_IN.get(unit) ?? 0), 0);
}
