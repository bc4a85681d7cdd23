import { existsSync, readFileSync } from 'node:fs';
import { PACKAGED_PYTHON } from '../../tree/extensions/salt/installed.js';

export const PYTHON_FILE = 'saltpan-python.conf';

/** pip names the interpreter on a script's first line, or on its second if the path is too long for that. */
const INTERPRETER = /^#! *(\/\S*python[\d.]*)\s|^#!.*\n'''exec' "?(\/[^"\n]*python[\d.]*)"? /;

/** Returns the Python that runs Salt's program, unless it is that of Salt's packages, which the fallback finds anyway. */
export function saltsPython(program: string, named: string | undefined): string | undefined {
  const [, first, second] = INTERPRETER.exec(existsSync(program) ? readFileSync(program, 'utf8') : '') ?? [];
  const python = named ?? first ?? second;
  return python?.startsWith(PACKAGED_PYTHON) ? undefined : python;
}
