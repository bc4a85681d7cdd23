import { isDirectory } from '../../../system/files/inspect.js';

/** The command that applies a patch to a file or folder without asking questions or leaving rejects behind. */
export function patchCommand(target: string, patchFile: string, options: readonly string[]): string[] {
  const has = (pattern: RegExp): boolean => options.some((option) => pattern.test(option));
  return [
    'patch',
    '--forward',
    ...options,
    ...(has(/^(-r|--reject-file)/) ? [] : ['--reject-file=-']),
    ...['-i', patchFile],
    ...(isDirectory(target) ? ['-d', target, ...(has(/^(-p|--strip)/) ? [] : ['--strip=0'])] : ['--', target]),
  ];
}
