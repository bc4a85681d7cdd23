import { join } from 'node:path';
import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { runTool, toolOutcome } from '../../system/command/tool.js';
import { fileParam } from '../../system/files/arguments.js';
import { createVirtualenv, virtualenvParams } from './create.js';

const path = fileParam.absolutePath("The virtualenv's folder");

export const functions: FunctionTable = {
  create: defineFunction({
    summary: 'Make a Python virtualenv.',
    params: { path, ...virtualenvParams },
    examples: ["salt '*' virtualenv.create /srv/app/venv"],
    run: (a, ctx) => createVirtualenv(ctx, a.path, a).then(toolOutcome),
  }),
  get_site_packages: defineFunction({
    summary: "Give the folder of a virtualenv's packages.",
    params: { venv: path },
    run: (a, ctx) =>
      runTool(ctx, [join(a.venv, 'bin/python'), '-c', "import sysconfig; print(sysconfig.get_path('purelib'))"]),
  }),
};
