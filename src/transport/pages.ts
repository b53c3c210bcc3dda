import { LIMITS } from '../lib/limits.ts';

/** Follows one list from page to page, and throws if it would never end. */
export class Pages {
  private readonly followed = new Set<string>();

  /** For each link or token that leads to a further page. */
  follow(next: string): void {
    if (this.followed.has(next)) throw new Error('the pages of the list form a loop');
    if (this.followed.add(next).size >= LIMITS.pages) throw new Error(`the list has over ${LIMITS.pages} pages`);
  }
}
