import { LiveConfig } from '../../../src/config/live.js';
import { Opts } from '../../../src/config/opts.js';
import { silentLogger } from '../../../src/core/logger.js';
import { Grants } from '../../../src/master/operator/acl/grants.js';
import { parseRules } from '../../../src/master/operator/acl/rules.js';
import { Logins } from '../../../src/master/operator/eauth/logins.js';
import { SECRET } from '../../api/support.js';
import { toDict } from '../../support/values.js';

/** The master's check of passwords under this config, and what it logs. */
export function openLogins(external_auth: object, config: object = {}) {
  const opts = new Opts('master', toDict({ audit_log: '', sharedsecret: SECRET, external_auth, ...config }));
  const logged: string[] = [];
  const keep = (text: string, cause?: unknown) => void logged.push(`${text} ${cause}`);
  const grants = new Grants(opts, parseRules);
  return {
    grants,
    logged,
    logins: new Logins(new LiveConfig(opts), () => grants, { ...silentLogger, warn: keep, error: keep }),
  };
}
