/** The warning that the master logs, and that commands print, about a minion that several machines answer for. */
export function describeClones(id: string, machines: readonly string[]): string {
  return (
    `Minion '${id}' is cloned: ${machines.length} machines have the same ID and key: ${machines.join(' and ')}. ` +
    'Each runs every job, and only the first result is kept. Give all but one a new ID and key.'
  );
}
