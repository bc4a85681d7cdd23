// Runs a program with supplementary groups, which Node's `spawn` cannot give it. The program's environment travels
// inside one variable, so that nothing in it (LD_PRELOAD, NODE_OPTIONS) can act while this process is still root.
import { spawnSync } from 'node:child_process';
import { errorCode } from '../../core/errors.js';
import type { RunAsRequest } from './identity.js';

const { argv, env, uid, gid, groups } = JSON.parse(process.env.SALTPAN_LAUNCH ?? '') as RunAsRequest;
const [program = '', ...args] = argv;
if (!process.setgroups || !process.setgid || !process.setuid) throw new Error('this system cannot change users');
process.setgroups(groups);
process.setgid(gid);
process.setuid(uid);
const { status, signal, error } = spawnSync(program, args, { env, stdio: 'inherit' });
if (error) process.stderr.write(`Unable to run '${program}': ${errorCode(error)}\n`);
if (signal) process.kill(process.pid, signal);
process.exitCode = status ?? 127;
