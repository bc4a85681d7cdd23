/** A job ID: the UTC date and time to the microsecond, as 20 digits. It is always text, being too large for a number. */
export function newJid(): string {
  const microseconds = String(Math.floor((performance.now() % 1) * 1000)).padStart(3, '0');
  return new Date().toISOString().replace(/\D/g, '') + microseconds;
}
