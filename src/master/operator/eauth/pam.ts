import type { Opts } from '../../../config/opts.js';
import { ConfigError, SaltError } from '../../../core/errors.js';
import { runProgram } from '../../../core/process.js';
import { findGroup, findUser, groupIdsOf } from '../../../system/passwd.js';
import { which } from '../../../system/which.js';
import { Semaphore } from '../../pools/semaphore.js';
import type { Backend } from './backend.js';

const CHECKS_AT_ONCE = 8;
const TIMEOUT_MS = 30_000;
const DENIED = 3;

/** Node cannot call a C library without a compiled addon. This reads service, user and password from its input. */
const ASK_PAM = `
import sys
from ctypes import CDLL, CFUNCTYPE, POINTER, Structure, byref, c_char_p, c_int, c_size_t, c_void_p, sizeof

HIDDEN_PROMPT, CONVERSATION_FAILED, SILENT, NO_EMPTY_PASSWORD = 1, 19, 0x8000, 1
service, user, password = sys.stdin.buffer.read().split(b"\\0")
pam, libc = CDLL("libpam.so.0"), CDLL(None)

class Question(Structure):
    _fields_ = [("style", c_int), ("text", c_char_p)]

class Reply(Structure):
    _fields_ = [("text", c_void_p), ("status", c_int)]

libc.calloc.argtypes, libc.calloc.restype = [c_size_t, c_size_t], POINTER(Reply)
libc.strdup.restype = c_void_p
Callback = CFUNCTYPE(c_int, c_int, POINTER(POINTER(Question)), POINTER(POINTER(Reply)), c_void_p)

class Conversation(Structure):
    _fields_ = [("callback", Callback), ("data", c_void_p)]

@Callback
def answer(count, questions, out, _):
    out[0] = replies = libc.calloc(count, sizeof(Reply))  # PAM frees them.
    if not replies:
        return CONVERSATION_FAILED
    for at in range(count):
        if questions[at][0].style == HIDDEN_PROMPT:
            replies[at].text = libc.strdup(password)
    return 0

handle, conversation, flags = c_void_p(), Conversation(answer, None), SILENT | NO_EMPTY_PASSWORD
if pam.pam_start(service, user, byref(conversation), byref(handle)):
    sys.exit("PAM cannot start this service")
status = pam.pam_authenticate(handle, flags) or pam.pam_acct_mgmt(handle, flags)
pam.pam_end(handle, status)
sys.exit(${DENIED} if status else 0)
`;

/** Checks the machine's own accounts. An expired or locked one is refused, whatever its password. */
export function pam(opts: Opts): Backend {
  const [program, service] = [opts.get('auth.pam.python'), opts.get('auth.pam.service')];
  const gate = new Semaphore(CHECKS_AT_ONCE);
  return async (username, password) => {
    const python = which(program);
    if (!python) throw new ConfigError(`PAM is called through '${program}'. Install it, or set auth.pam.python.`);
    const stdin = [service, username, password].join('\0');
    const { retcode, stderr, timedOut } = await gate.run(() =>
      runProgram([python, '-I', '-S', '-c', ASK_PAM], { stdin, timeoutMs: TIMEOUT_MS }),
    );
    if (retcode === 0) return groupsOf(username);
    if (retcode === DENIED) return undefined;
    const reason = timedOut ? 'it did not answer in time' : stderr.toString().trim().split('\n').at(-1);
    throw new SaltError(`PAM could not be asked: ${reason}.`);
  };
}

async function groupsOf(username: string): Promise<string[]> {
  const user = await findUser(username);
  const groups = await Promise.all((user ? await groupIdsOf(user) : []).map(findGroup));
  return groups.flatMap((group) => group?.name ?? []);
}
