/** A facility's place in this list is its number. */
const FACILITIES =
  'kern user mail daemon auth syslog lpr news uucp cron authpriv ftp ntp security console solcron ' +
  'local0 local1 local2 local3 local4 local5 local6 local7';

export interface SyslogAddress {
  readonly facility: number;
  /** The flags that point `logger` at the address. */
  readonly flags: readonly string[];
}

/** Whether a `log_file` is meant as an address, and so is not a path. */
export function isLogUrl(text: string): boolean {
  return /^[a-z]+:\/\//.test(text);
}

/** Reads `file:///dev/log`, `udp://host:514` or `tcp://host`, each perhaps followed by a facility: `/LOG_DAEMON`. */
export function parseSyslogAddress(text: string): SyslogAddress | undefined {
  const [, place = '', name = 'user'] = /^(.*?)(?:\/log_(\w+))?\/?$/i.exec(text) ?? [];
  const facility = FACILITIES.split(' ').indexOf(name.toLowerCase());
  if (facility < 0) return undefined;
  const socket = /^file:\/\/(\/.+)$/.exec(place)?.[1];
  if (socket) return { facility, flags: [`--socket=${socket}`, '--socket-errors=on'] };
  const [, protocol, bracketed, host = bracketed, port = '514'] =
    /^(udp|tcp):\/\/(?:\[([^\]]+)\]|([^:/]+))(?::(\d+))?$/.exec(place) ?? [];
  return host ? { facility, flags: [`--${protocol}`, `--server=${host}`, `--port=${port}`, '--rfc3164'] } : undefined;
}
