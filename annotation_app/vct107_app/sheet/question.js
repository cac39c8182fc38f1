// A question that must be answered before something is done.

import { closeDialogs, openDialog } from "./controls.js";
import { SETTLE_MS } from "./sheet.js";

export class Question {
  #onAgree = null;
  #askedAt = 0;

  constructor(root) {
    this.root = root;
    this.dialog = root.querySelector("#question");
  }

  get isOpen() { return this.dialog.open; }

  /** `yes` is the text of the button that agrees. What must not happen by habit gets a `key` other than Enter. */
  ask({ heading, intro = "", lines, yes, key = "Enter" }, onAgree) {
    const $ = (selector) => this.dialog.querySelector(selector);
    $("h2").textContent = heading;
    $("p").textContent = intro;
    $("ul").replaceChildren(...lines.map((line) => Object.assign(document.createElement("li"), { textContent: line })));
    $("[data-do=agree]").dataset.key = key.toLowerCase();
    $("[data-do=agree] kbd").textContent = key;
    $("[data-do=agree] span").textContent = yes;
    this.#onAgree = onAgree;
    this.#askedAt = performance.now();
    closeDialogs(this.root);
    openDialog(this.dialog);
  }

  /** The second half of a double press is no agreement. */
  agree() {
    if (performance.now() - this.#askedAt < SETTLE_MS) return;
    closeDialogs(this.root);
    this.#onAgree();
  }
}
