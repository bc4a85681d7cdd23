import { runCommand } from '../command/command.js';
import { daemonCommand } from './daemon.js';

void runCommand(
  daemonCommand({
    name: 'salt-api',
    role: 'master',
    files: { pidfile: 'api_pidfile', log_file: 'api_logfile' },
    uses: [
      'user',
      'sock_dir',
      'api_pidfile',
      'audit_log',
      'log_file',
      'log_level',
      'log_level_logfile',
      'log_format',
      'rest_cherrypy',
      'rest_timeout',
      'netapi_enable_clients',
      'timeout',
      'failhard',
    ],
    summary: "Serve the master's commands and events over HTTP.",
    checks: async () => (await import('../../api/server.js')).API_CHECKS,
    serve: async (...args) => (await import('../../api/server.js')).runApi(...args),
  }),
);
