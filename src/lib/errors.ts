const MAX_CAUSE_LENGTH = 500;

/** An error as one bounded line, since much of it may be the cloud's text. */
export function causeOf(error: unknown): string {
  const text =
    error instanceof Error ? error.message || ('code' in error ? String(error.code) : error.name) : String(error);
  return text.slice(0, MAX_CAUSE_LENGTH).replace(/\p{Cc}+/gu, ' ');
}

/** Runs a step of start-up, and puts the flag that it depends on before any error, thrown or rejected. */
export function naming<T>(flag: string, step: () => T): T;
export function naming(flag: string, step: () => unknown): unknown {
  const rename = (error: unknown): never => {
    throw new Error(`${flag}: ${causeOf(error)}`, { cause: error });
  };
  try {
    const result = step();
    return result instanceof Promise ? result.catch(rename) : result;
  } catch (error) {
    return rename(error);
  }
}
