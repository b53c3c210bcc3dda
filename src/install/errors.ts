/** Why `inject` stops, and what the user can do about it. Neither part may quote a value that could be a secret. */
export class CannotInject extends Error {
  constructor(cause: string, wayOut: string) {
    super(`${cause}.\n${wayOut}.`);
  }
}

/** The way out when a ConfigMap or a Secret is needed and missing. */
export const SHOW_IT = 'Add it to the input, or to a file that --lookup names';
