/** One pillar to render, as it crosses to a thread. Mappings travel packed. */
export interface PillarTask {
  readonly id: string;
  readonly grains: Uint8Array;
  readonly override: Uint8Array | undefined;
  readonly extra: Uint8Array | undefined;
  readonly saltenv: string | null;
  readonly pillarenv: string | null;
}

/** One minion's `master_tops`, which the same threads work out. */
export interface TopsTask {
  readonly id: string;
  readonly minionOpts: Uint8Array;
}

/** A minion is told this when its pillar could not be made. The cause may quote secrets, so it stays in the log. */
export const RENDER_FAILED = 'Rendering the pillar failed. Please see master log for details.';
export const TOPS_FAILED = 'The master_tops failed. Please see master log for details.';
