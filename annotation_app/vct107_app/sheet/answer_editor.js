// Reopen one past answer. A change is first tried, and is stored only once the person has seen what follows.

import { describeAnswer, describePast, isFlag, timeOf } from "./answer_text.js";
import { ImageCache } from "./images.js";
import { Marks } from "./marks.js";
import { PAST_TASKS, SheetView } from "./sheet.js";

export class AnswerEditor {
  /** The `PastAnswer` that is open, or null. */
  past = null;

  /** `onClose` gets a sentence on how it ended, and whether that is a failure. */
  constructor(root, data, signal, { connection, question, onClose }) {
    Object.assign(this, { root, annotator: data.annotator, connection, question, onClose });
    this.view = new SheetView(root, data, signal, ({ action, chosen }) => this.#preview(action, chosen));
  }

  async open(past) {
    const view = this.view;
    this.past = past;
    view.state = "busy";
    const images = await new ImageCache().decoded(past.screen.sheet);
    const isBlind = past.screen.sheet.kind === "vote" && past.annotator !== this.annotator;
    this.root.classList.add("editing");
    view.show(past.screen, Marks.ofPast(past), images);
    view.write({
      task: PAST_TASKS[past.screen.sheet.kind],
      standing: `Changing no. ${past.number.toLocaleString("en")} by ${past.annotator}`,
      last: `Stored: ${describePast(past)}`,
      versions: past.versions.map((version) => `${timeOf(version)}, ${version.by}: ${version.summary}`).join("\n"),
    });
    view.$("#blind").hidden = !isBlind;
    view.$("[data-do=undo]").disabled = past.undone;
  }

  act(action, place) {
    if (this.view.state === "busy") return;
    if (action === "close" && !this.root.querySelector("dialog[open]")) this.#close("");
    else if (action === "undo" && !this.past.undone) this.#preview("undo", []);
    else if (action !== "skip") this.view.act(action, place);
  }

  async #preview(action, chosen) {
    const { past } = this;
    const [before, after] = [describePast(past), describeAnswer(past.screen.sheet, { action, chosen })];
    if (before === after) return this.#close("That is the stored answer, so nothing has changed.");
    const change = { annotator: this.annotator, uid: crypto.randomUUID(), of: past.version, action, chosen };
    const response = await this.#send({ ...change, preview: true });
    if (!response) return;
    const liftsFlag = isFlag(past.action) && !past.undone && !isFlag(action);
    const question = {
      heading: liftsFlag ? "Lift the flag?" : "Change this answer?",
      intro: `Before: ${before}\nAfter: ${after}`,
      lines: response.consequences,
      yes: liftsFlag ? "Lift the flag and save" : "Save the change",
      key: liftsFlag ? "Y" : "Enter",
    };
    this.question.ask(question, () => this.#save({ ...change, lift_flag: liftsFlag }));
  }

  async #save(change) {
    const response = await this.#send(change);
    if (response) this.#close([`Saved: ${describePast(response.answer)}.`, ...response.consequences].join(" "));
  }

  /** Return the server's reply, or null where it refused or somebody else changed the answer first. */
  async #send(change) {
    const view = this.view;
    const before = view.state;
    view.state = "busy";
    try {
      const response = await this.connection.send("change", change, { saves: !change.preview });
      view.state = before;
      if (response?.outcome !== "conflict") return response;
      this.#close(response.consequences.join(" "), true);
    } catch (error) {
      if (!error.isRefusal) throw error;
      this.#close(`Not saved. ${error.message}`, true);
    }
    return null;
  }

  #close(text, hasFailed = false) {
    this.past = null;
    this.root.classList.remove("editing");
    this.view.$("#blind").hidden = true;
    this.view.clear();
    this.onClose(text, hasFailed);
  }
}
