import {
  amount,
  count,
  either,
  flag,
  mapping,
  master,
  type OptionTable,
  optional,
  orEmpty,
  orNone,
  own,
  port,
  reloads,
  text,
  textList,
  unlisted,
} from './option.js';

export const API_OPTIONS = {
  external_auth: reloads(
    master(mapping, {}, 'For each way to log in (`file`, `ldap`, `pam`, `sharedsecret`), who may run what.'),
  ),
  permissive_acl: reloads(master(flag, false, "Give the rules under `'*'` also to users who have rules of their own.")),
  events_insecure_auth: reloads(
    master(flag, false, 'Let users without `@events` read more events than those of their own jobs.'),
  ),
  sharedsecret: reloads(unlisted(master(optional(text), null, 'The password of every `sharedsecret` user.'))),
  'auth.pam.service': reloads(unlisted(master(text, 'login', 'The PAM service that checks passwords.'))),
  'auth.pam.python': reloads(unlisted(master(text, 'python3', 'The Python through which PAM is called.'))),
  'auth.ldap.uri': reloads(
    unlisted(
      master(
        optional(text),
        null,
        'The LDAP servers, as `ldap://` or `ldaps://` URLs between spaces. They are tried in order.',
      ),
    ),
  ),
  'auth.ldap.server': reloads(unlisted(master(text, 'localhost', 'The LDAP server, without `auth.ldap.uri`.'))),
  'auth.ldap.port': reloads(unlisted(master(port, 389, 'Its port.'))),
  'auth.ldap.tls': reloads(unlisted(master(orNone(flag), false, 'Speak TLS from the start.'))),
  'auth.ldap.starttls': reloads(unlisted(master(orNone(flag), false, 'Change to TLS with STARTTLS.'))),
  'auth.ldap.no_verify': reloads(unlisted(master(orNone(flag), false, 'Accept any certificate from the LDAP server.'))),
  'auth.ldap.basedn': reloads(unlisted(master(orEmpty(text, ''), '', 'Where users and groups are searched for.'))),
  'auth.ldap.scope': reloads(
    unlisted(master(count, 2, 'How deep users are searched for: 0 is the base, 1 is one level and 2 is all.')),
  ),
  'auth.ldap.binddn': reloads(
    unlisted(
      master(
        optional(text),
        null,
        "With `auth.ldap.bindpw`, the account that searches. Without it, a user's DN, with `{{ username }}`.",
      ),
    ),
  ),
  'auth.ldap.bindpw': reloads(unlisted(master(optional(text), null, 'The password of the account that searches.'))),
  'auth.ldap.filter': reloads(
    unlisted(master(optional(text), null, 'The search that finds a user, with `{{ username }}`.')),
  ),
  'auth.ldap.anonymous': reloads(
    unlisted(master(orNone(flag), false, 'Search without an account, if there is no `auth.ldap.binddn`.')),
  ),
  'auth.ldap.auth_by_group_membership_only': reloads(
    unlisted(
      master(
        orNone(flag),
        false,
        'With `auth.ldap.anonymous` it would skip the password, and so turns LDAP logins off.',
      ),
    ),
  ),
  'auth.ldap.groupou': reloads(
    unlisted(
      master(
        orEmpty(text, ''),
        'Groups',
        'The unit below the base that holds groups. If it is empty, all of the base is searched.',
      ),
    ),
  ),
  'auth.ldap.groupclass': reloads(unlisted(master(text, 'posixGroup', 'The object class of a group.'))),
  'auth.ldap.accountattributename': reloads(
    unlisted(master(text, 'memberUid', "The attribute that holds a user's name.")),
  ),
  'auth.ldap.groupattribute': reloads(unlisted(master(text, 'memberOf', "The attribute that lists a user's groups."))),
  'auth.ldap.activedirectory': reloads(
    unlisted(master(orNone(flag), false, "Find groups by the user's DN in their `member`.")),
  ),
  'auth.ldap.persontype': reloads(unlisted(master(text, 'person', 'The object class of a user in Active Directory.'))),
  'auth.ldap.freeipa': reloads(unlisted(master(orNone(flag), false, 'Find groups with `auth.ldap.group_filter`.'))),
  'auth.ldap.group_basedn': reloads(
    unlisted(master(optional(text), null, "Where FreeIPA's groups are, if not below `auth.ldap.basedn`.")),
  ),
  'auth.ldap.group_filter': reloads(unlisted(master(optional(text), null, "The search that finds FreeIPA's groups."))),
  token_expire: reloads(master(amount, 43200, 'Seconds for which a token lasts.')),
  token_expire_user_override: reloads(
    master(
      either(flag, mapping),
      false,
      'Let a login choose its own `token_expire`: True, or a list of users for each way to log in.',
    ),
  ),
  token_file: unlisted(master(optional(text), null, 'Where `-T` keeps a token, instead of `~/salt_token`.')),
  netapi_enable_clients: reloads(
    master(textList, [], 'The clients that salt-api offers, such as `local` and `runner`.'),
  ),
  rest_cherrypy: unlisted(master(mapping, {}, "salt-api's address, certificate and limits.")),
  rest_timeout: reloads(
    unlisted(master(amount, 300, 'Seconds for which salt-api waits for a runner or wheel function.')),
  ),
  api_pidfile: unlisted(master(text, '/var/run/salt-api.pid', "The file that holds salt-api's process ID.")),
  api_logfile: reloads(unlisted(master(text, '/var/log/salt/api', "salt-api's log file."))),
  python_client: own(master(flag, false, "Let Salt's Python clients on this machine drive the master.")),
  python_client_port: own(
    master(port, 0, 'The loopback port for them. With 0 it is the last one used, or any free one.'),
  ),
} satisfies OptionTable;
