/** Why `inject` stops, and what the user can do about it. Neither part may quote a value that could be a secret. */
export class CannotInject extends Error {
  constructor(cause: string, wayOut: string) {
    super(`${cause}.\n${wayOut}.`);
  }
}

/** The way out when a ConfigMap or a Secret is needed and missing. */
export const SHOW_IT = 'Add it to the input, or to a file that --lookup names';

/** The way out when one is encrypted, or holds a placeholder. */
export const SHOW_FINAL = 'Give its final content in a file that --lookup names';

/** No option and no further input can help: the autoscaler's own set-up has to change first. */
export class CannotGuard extends CannotInject {}

/** The way out when the chart's values cannot express a change. */
export const OTHER_FORMS = 'use inject as a post-renderer, or inject --kustomize';
