/** Every bound of `inject`. Input beyond one is refused. */
export const LIMITS = {
  /** Of standard input, and of a `--lookup` file. */
  inputBytes: 4 * 1024 * 1024,
  /** Words, marks and spaces of YAML in one of those, and its documents. They are sized for the image's heap. */
  tokens: 500_000,
  documents: 10_000,
  /** Of mappings and sequences inside one another. */
  depth: 100,
  /** Uses of one YAML anchor, weighted by the aliases inside it. */
  aliases: 100,
  /** Of a variable or a flag, once each `$(NAME)` in it is replaced. */
  valueLength: 64 * 1024,
  /** Variables of the autoscaler's container, and autoscalers in one input. */
  variables: 1000,
  autoscalers: 100,
  /** Of the autoscaler's name. Kubernetes allows 253, and the guard's objects add a suffix. */
  nameLength: 232,
} as const;
