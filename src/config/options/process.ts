import { isLogUrl, parseSyslogAddress } from '../../core/syslog-address.js';
import {
  both,
  either,
  flag,
  mapping,
  master,
  minion,
  type OptionTable,
  type OptionType,
  oneOf,
  optional,
  own,
  perRole,
  reloads,
  text,
  textList,
  texts,
  unlisted,
} from './option.js';

const levels = oneOf('all', 'garbage', 'trace', 'debug', 'profile', 'info', 'warning', 'error', 'critical', 'quiet');

const logLevel: typeof levels = { ...levels, read: (value) => levels.read(value === 'warn' ? 'warning' : value) };

const logFile: OptionType<string> = {
  ...text,
  wanted: 'the path of a file, or a syslog address such as file:///dev/log or udp://host:514/LOG_DAEMON',
  read: (value) =>
    typeof value === 'string' && isLogUrl(value) && !parseSyslogAddress(value) ? undefined : text.read(value),
};

export const PROCESS_OPTIONS = {
  conf_file: perRole(
    text,
    '/etc/salt/master',
    '/etc/salt/minion',
    'The main config file. Set by the command, not in a file.',
  ),
  include: reloads(
    unlisted(both(texts, [], 'More config files to read, by path or pattern. They override the main file.')),
  ),
  default_include: reloads(
    perRole(
      texts,
      'master.d/*.conf',
      'minion.d/*.conf',
      'The pattern of config files that are read without being named.',
    ),
  ),
  root_dir: both(text, '/', 'Put in front of the paths of keys, caches, sockets, logs and the pid file.'),
  pki_dir: perRole(text, '/etc/salt/pki/master', '/etc/salt/pki/minion', 'Where keys are kept.'),
  cachedir: perRole(
    text,
    '/var/cache/salt/master',
    '/var/cache/salt/minion',
    'Where cached files, results and the job store are kept.',
  ),
  sock_dir: perRole(text, '/var/run/salt/master', '/var/run/salt/minion', 'Where local sockets are made.'),
  pidfile: perRole(
    text,
    '/var/run/salt-master.pid',
    '/var/run/salt-minion.pid',
    'Where the daemon writes its process ID.',
  ),
  user: both(text, 'root', 'The user that the daemon runs as. The default is whoever starts it.'),
  id: minion(text, '', "This machine's name to the master. Found from the host name if it is not set."),
  minion_id_caching: minion(flag, true, 'Keep a discovered ID in the file `etc/salt/minion_id` under `root_dir`.'),
  minion_id_lowercase: minion(flag, false, 'Put a discovered ID in lower case.'),
  minion_id_remove_domain: minion(
    either(flag, text),
    false,
    'Drop this domain, or with True any domain, from a discovered ID.',
  ),
  append_domain: unlisted(minion(text, '', 'A domain to add to the ID.')),
  append_minionid_config_dirs: minion(
    textList,
    [],
    'Which of `pki_dir`, `cachedir` and `pidfile` get a folder named after the ID.',
  ),
  log_file: reloads(
    perRole(optional(logFile), '/var/log/salt/master', '/var/log/salt/minion', 'The log file, or a syslog address.'),
  ),
  minion_restart_command: minion(textList, [], 'The command with which `minion.restart` starts the daemon again.'),
  log_dir: reloads(unlisted(both(text, '', 'The folder that a relative `log_file` is in.'))),
  log_level: reloads(both(logLevel, 'warning', 'The least serious messages that reach the console.')),
  log_level_logfile: reloads(both(optional(logLevel), null, 'The same for the log file. The default is `log_level`.')),
  log_format: reloads(own(both(oneOf('text', 'json'), 'text', 'Write logs as lines of text or as JSON objects.'))),
  audit_log: own(
    master(
      text,
      'audit.jsonl',
      "The [audit log](operating.md#the-audit-log), in `log_dir` or `/var/log/salt` unless the path is absolute. `''` turns it off.",
    ),
  ),
  metrics: master(
    mapping,
    { enabled: false, prometheus: { host: '127.0.0.1', port: 9464 } },
    'Prometheus metrics and a health endpoint.',
  ),
} satisfies OptionTable;
