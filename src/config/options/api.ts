import {
  amount,
  either,
  flag,
  mapping,
  master,
  type OptionTable,
  optional,
  text,
  textList,
  unlisted,
} from './option.js';

export const API_OPTIONS = {
  external_auth: master(mapping, {}, 'For each way to log in (`file`, `pam`, `sharedsecret`), who may run what.'),
  permissive_acl: master(flag, false, "Give the rules under `'*'` also to users who have rules of their own."),
  events_insecure_auth: master(
    flag,
    false,
    'Let users without `@events` read more events than those of their own jobs.',
  ),
  sharedsecret: unlisted(master(optional(text), null, 'The password of every `sharedsecret` user.')),
  'auth.pam.service': unlisted(master(text, 'login', 'The PAM service that checks passwords.')),
  'auth.pam.python': unlisted(master(text, 'python3', 'The Python through which PAM is called.')),
  token_expire: master(amount, 43200, 'Seconds for which a token lasts.'),
  token_expire_user_override: master(
    either(flag, mapping),
    false,
    'Let a login choose its own `token_expire`: True, or a list of users for each way to log in.',
  ),
  token_file: unlisted(master(optional(text), null, 'Where `-T` keeps a token, instead of `~/salt_token`.')),
  netapi_enable_clients: master(textList, [], 'The clients that salt-api offers, such as `local` and `runner`.'),
  rest_cherrypy: unlisted(master(mapping, {}, "salt-api's address, certificate and limits.")),
  rest_timeout: unlisted(master(amount, 300, 'Seconds for which salt-api waits for a runner or wheel function.')),
  api_pidfile: unlisted(master(text, '/var/run/salt-api.pid', "The file that holds salt-api's process ID.")),
  api_logfile: unlisted(master(text, '/var/log/salt/api', "salt-api's log file.")),
} satisfies OptionTable;
