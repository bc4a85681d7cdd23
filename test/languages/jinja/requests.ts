import type { RenderRequest } from '../../../src/plugin/render.js';

/** A request to render this text as the state file `app`. */
export function asSls(source: string | Uint8Array, pipe = 'jinja|yaml'): RenderRequest {
  const place = { file: 'salt://app/init.sls', path: 'app/init.sls', sls: 'app', saltenv: 'base' };
  return { source, pipe, honourShebang: true, ...place };
}
