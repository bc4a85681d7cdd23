/** One pillar to render, as it crosses to a thread. Mappings travel packed. */
export interface PillarTask {
  readonly id: string;
  readonly grains: Uint8Array;
  readonly override: Uint8Array | undefined;
  readonly saltenv: string | null;
  readonly pillarenv: string | null;
}

/** A minion is told this when its pillar could not be made. The cause may quote secrets, so it stays in the log. */
export const RENDER_FAILED = 'Rendering the pillar failed. Please see master log for details.';
