/** A fault at an offset in YAML text. `loadYaml` turns it into a SourceError. */
export class YamlFault extends Error {
  constructor(
    reason: string,
    readonly offset: number,
  ) {
    super(reason);
  }
}
