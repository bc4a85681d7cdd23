/** A JavaScript module with one function, which takes any arguments, for each handler's source. */
export function jsModule(handlers: Record<string, string>, preamble = '') {
  const functions = Object.entries(handlers).map(
    ([name, run]) =>
      `export const ${name} = defineFunction({ summary: '${name}', params: { args: p.rest('') }, run: ${run} });`,
  );
  return [
    `import { defineFunction, p, CommandError, Dict, Float, Tuple, plain } from 'saltpan'; ${preamble}`,
    ...functions,
  ].join('\n');
}

/** A state run's entries by ID. */
export function byId(results: object) {
  return Object.fromEntries(Object.values(results).map((entry) => [entry.__id__, entry]));
}
