// One sheet on the screen: its photos, the marks on them, and the answer that they come to.
// Text from the server goes in through textContent alone.

import { closeDialogs, openDialog, placeOf } from "./controls.js";
import { linkTo } from "./images.js";

// A key press counts only once the photos have been up this long. So a double press judges one sheet.
export const SETTLE_MS = 300;
const WRAPPED = "vct107-wrapped";

const TASKS = { row: "Cluster row", vote: "Blind vote", review: "Doubtful photos" };
// The log does not say whether a review was given in Doubtful or in Mislabelled.
export const PAST_TASKS = { ...TASKS, review: "Review" };

export class SheetView {
  screen = null;
  marks = null;
  #cursor = 0;
  #shownAt = 0;

  /** `onAnswer` gets each answer, in the form of `messages.Answer`. It is the caller's to store. */
  constructor(root, data, signal, onAnswer) {
    this.root = root;
    this.onAnswer = onAnswer;
    this.$ = (selector) => root.querySelector(selector);
    this.$("#flickr").hidden = !data.fromFlickr;
    root.classList.toggle("wrapped", localStorage.getItem(WRAPPED) === "true");
    this.$("#photos").addEventListener("mousemove", (event) => this.#onHover(placeOf(event)), { signal });
  }

  // "busy" while a call is out or pictures load; then "shown", "idle", or "broken" if a picture failed.
  get state() { return this.root.dataset.state; }

  set state(state) { this.root.dataset.state = state; }

  get isSettled() { return this.state !== "busy" && performance.now() - this.#shownAt >= SETTLE_MS; }

  get #isRow() { return this.screen.sheet.kind === "row"; }

  /** Show a screen with its marks and its decoded images. */
  show(screen, marks, { images, isBroken }) {
    if (screen.sheet.label !== this.screen?.sheet.label) {
      // After a hundred rows of one class, the eye no longer reads the heading.
      this.$("header").animate([{ background: "var(--highlight)" }, { background: "transparent" }], 1500);
    }
    this.#replace(screen, marks, images);
    this.#moveTo(this.#isRow ? Math.max(0, marks.cut) : 0);
    this.$("#broken").hidden = !isBroken;
    this.state = isBroken ? "broken" : "shown";
  }

  clear() {
    this.#replace(null, null, []);
    this.$("#broken").hidden = true;
    this.state = "idle";
  }

  /** Put an image's id, and a remark on it, under each photo. */
  caption(captions) {
    captions.forEach(({ id, remark }, n) => {
      const caption = this.$("#photos").children[n].querySelector(".caption");
      caption.hidden = false;
      caption.querySelector("b").textContent = remark ?? "";
      caption.querySelector("span").textContent = id;
    });
  }

  /** Set the text of elements by their ids. */
  write(texts) {
    for (const [id, text] of Object.entries(texts)) this.$(`#${id}`).textContent = text ?? "";
  }

  /** Carry out an action on the sheet, or on its photo at place `n`. */
  act(action, n = this.#cursor) {
    if (action === "close") {
      closeDialogs(this.root);
    } else if (action === "wrap") {
      localStorage.setItem(WRAPPED, this.root.classList.toggle("wrapped"));
    } else if (action === "skip") {
      if (this.screen && this.isSettled) this.#answer("skip", []);
    } else if (this.state === "shown" && n < this.marks.keys.length) {
      const meanings = { pick: this.#isRow ? "cut" : "strike", up: this.#isRow ? "cut" : null, down: "strike" };
      this.#look(action, n);
      if (this.isSettled) this.#mark(meanings[action] ?? action, n);
    }
  }

  #look(action, n) {
    if (action === "left") this.#moveTo(Math.max(0, n - 1));
    else if (action === "right") this.#moveTo(Math.min(this.marks.keys.length - 1, n + 1));
    else if (action === "flag") this.#toggleDialog(this.$("#flagging"), n);
    else if (action === "enlarge") this.#toggleDialog(this.$("#enlarged"), n);
  }

  #mark(action, n) {
    const marks = this.marks;
    if (action === "strike") {
      marks.toggle(n);
      if (this.#isAsking) this.#ask(marks.suggestedStrikes());
      this.#moveTo(n);
    } else if (action === "cut") {
      this.#cutAt(n);
    } else if (action === "confirm") {
      this.#answer("judge", marks.asMarked());
    } else if (action === "all") {
      this.#answer("judge", this.#isAsking ? marks.allButOwnStrikes(marks.cut) : marks.allButOwnStrikes());
    } else if (action === "none") {
      this.#answer("judge", marks.keys.map(() => false));
    } else if (action === "unsafe" || action === "no_consent") {
      this.#answer(action, marks.keys.map((_, index) => index === n));
    }
  }

  /** A cut does not say whether the person agrees with a classifier's strikes before it, so they are asked. */
  #cutAt(n) {
    this.marks.cutAt(n);
    const suggested = this.marks.suggestedStrikes();
    this.#ask(suggested);
    this.#moveTo(n);
    if (suggested.length) closeDialogs(this.root);
    else this.#answer("judge", this.marks.asMarked());
  }

  get #isAsking() { return this.root.classList.contains("asking"); }

  #ask(suggested) {
    this.root.classList.toggle("asking", suggested.length > 0);
    this.write({ "suggested-strikes": suggested.map((n) => n + 1).join(", ") });
  }

  #answer(action, chosen) {
    const seconds = (performance.now() - this.#shownAt) / 1000;
    closeDialogs(this.root);
    this.onAnswer({ uid: crypto.randomUUID(), sheet: this.screen.sheet, action, chosen, seconds });
  }

  #toggleDialog(dialog, n) {
    const wasOpen = dialog.open;
    closeDialogs(this.root);
    this.#moveTo(n);
    if (!wasOpen) openDialog(dialog);
  }

  #onHover(n) {
    if (n !== undefined && n !== this.#cursor && this.state === "shown") this.#moveTo(n);
  }

  #replace(screen, marks, images) {
    if (screen || this.screen) this.#shownAt = performance.now();
    this.screen = screen;
    this.marks = marks;
    const sheet = screen?.sheet;
    const size = sheet?.kind === "row"
      && `${sheet.shown.length} of ${sheet.photos.length.toLocaleString("en")} photos, nearest first`;
    this.write({
      task: TASKS[sheet?.kind],
      label: sheet?.label,
      about: [sheet?.year, screen?.topic, size].filter(Boolean).join(" · "),
      definition: screen?.definition,
    });
    this.#ask([]);
    this.root.dataset.kind = sheet?.kind ?? "idle";
    this.$("#suggested").hidden = !marks?.suggestion;
    this.$("#photos").replaceChildren(...images.map((image, n) => this.#tile(image, n)));
  }

  #tile(image, n) {
    // Imported, not cloned: a picture that moved into the template's own document would load again.
    const tile = document.importNode(this.$("#photo").content.firstElementChild, true);
    image.title = this.screen.credits[n] ?? "";
    tile.querySelector(".picture").append(image);
    tile.querySelector("kbd").textContent = (n + 1) % 10;
    linkTo(tile.querySelector("a"), this.screen.pages[n]);
    return tile;
  }

  #moveTo(cursor) {
    this.#cursor = cursor;
    const { credits, pages } = this.screen;
    const tiles = [...this.$("#photos").children];
    this.marks.paint(tiles, this.#isRow);
    tiles.forEach((tile, n) => tile.classList.toggle("cursor", n === cursor));
    for (const figure of this.root.querySelectorAll("figure")) {
      figure.querySelector("img").src = tiles[cursor].querySelector("img").src;
      figure.querySelector("a").textContent = credits[cursor] ?? pages[cursor] ?? "";
      linkTo(figure.querySelector("a"), pages[cursor]);
    }
    this.$("#enlarged").classList.toggle("struck", this.marks.isStruck(cursor));
    this.$("#flagging figure").hidden = this.#isRow;
    this.write({ flagged: this.#isRow ? "this cluster" : `photo ${cursor + 1} and its cluster` });
  }
}
