// The marks that are not saved yet. The tab keeps them through a refresh, an undo, or a visit to another view.

import { Marks } from "./marks.js";

const MOST_DRAFTS = 5;

export const isSame = (sheet, other) => JSON.stringify(sheet) === JSON.stringify(other);

export class Drafts {
  constructor({ token, annotator, review, mislabelled }) {
    this.name = `vct107-drafts ${JSON.stringify([token, annotator, review, mislabelled])}`;
  }

  get latestSheet() { return this.#read()[0]?.sheet; }

  /** Return the marks that were left on a screen, if there are any. */
  marksFor(screen) {
    const draft = this.#read().find(({ sheet }) => isSame(sheet, screen.sheet));
    return draft && Object.assign(new Marks(screen, draft.own), { cut: draft.cut });
  }

  keep(sheet, { own, cut }) { this.#write([{ sheet, own, cut }, ...this.#without(sheet)]); }

  discard(sheet) { this.#write(this.#without(sheet)); }

  #without(sheet) { return this.#read().filter((draft) => !isSame(draft.sheet, sheet)); }

  #read() { return JSON.parse(sessionStorage.getItem(this.name)) ?? []; }

  #write(drafts) { sessionStorage.setItem(this.name, JSON.stringify(drafts.slice(0, MOST_DRAFTS))); }
}
