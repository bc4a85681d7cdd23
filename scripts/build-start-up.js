// esbuild prepares every module of a bundle at each start, although a run uses a tenth of them. These edits to its output
// cut that work. Code that they do not recognise stays as it is, and is only slower.

const MODULE_WRAPPER = /\b__esm\(\s*\{\s*"[^"]+"\s*\(/g;
const NAMESPACE = /\bvar (\w+_exports\d*)=\s*\{\s*\};\s*__export\(\s*\1,\s*(\{[^{}]*\})\s*\);/g;
const DYNAMIC_IMPORT = /(\binit_\w+\(\s*\),\s*)(\w+_exports\d*)(?=\s*\))/g;

export function quickenStart(code) {
  // A method that is named after its file gives each wrapper a hidden class of its own.
  return deferNamespaces(code).replace(MODULE_WRAPPER, '__esm({init(');
}

/** Makes the getters of a module's exports when it is first imported, if only `import()` uses them. */
function deferNamespaces(code) {
  const otherUses = code.replace(NAMESPACE, '').replace(DYNAMIC_IMPORT, '');
  const usedOtherwise = new Set(otherUses.match(/\b\w+_exports\d*\b/g));
  const deferred = new Set();
  return code
    .replace(NAMESPACE, (whole, name, getters) => {
      if (usedOtherwise.has(name)) return whole;
      deferred.add(name);
      return `var ${name};function ${name}_of(){return ${name}||__export(${name}={},${getters}),${name}}`;
    })
    .replace(DYNAMIC_IMPORT, (whole, init, name) => (deferred.has(name) ? `${init}${name}_of()` : whole));
}
