// The views that deal work: Label, Doubtful and Mislabelled. They store each answer, and show the next sheet.

import { describeAnswer } from "./answer_text.js";
import { Connection } from "./connection.js";
import { closeDialogs, listen } from "./controls.js";
import { Drafts, isSame } from "./drafts.js";
import { ImageCache } from "./images.js";
import { Marks } from "./marks.js";
import { Question } from "./question.js";
import { SheetView } from "./sheet.js";

const POLL_MS = 2000;
const RENEW_MS = 30_000;
const AWAY_MS = 300_000;

const LIFT_FLAG = {
  heading: "Lift your flag?",
  lines: [
    "Its photos are shown again, and may then enter the dataset.",
    "To keep the flag and change an earlier answer, use History.",
  ],
  yes: "Lift the flag",
  key: "Y",
};

export default class WorkPage {
  #images = new ImageCache();
  #response = { screens: [] };
  #activeAt = performance.now();
  #withSkipped = false;
  #noticeStays = false;

  constructor(root, data, signal) {
    this.root = root;
    this.data = data;
    this.signal = signal;
    this.$ = (selector) => root.querySelector(selector);
    this.drafts = new Drafts(data);
    this.question = new Question(root);
    this.connection = new Connection(root, data.token, signal);
    this.view = new SheetView(root, data, signal, (answer) => this.#save({ answer }));

    listen(root, signal, (action, place) => this.#act(action, place));
    root.addEventListener("mousemove", () => (this.#activeAt = performance.now()), { signal });
    // Another tab may have answered this sheet in the meantime.
    document.addEventListener("visibilitychange", () => document.hidden || this.#refresh(), { signal });
    window.addEventListener("vct107-disconnected", () => this.#renew(), { signal });
    const timer = setInterval(() => this.#onTick(), POLL_MS / 2);
    signal.addEventListener("abort", () => clearInterval(timer));
    this.#refresh();
  }

  #act(action, place) {
    const view = this.view;
    this.#activeAt = performance.now();
    if (action === "agree") {
      this.question.agree();
    } else if (action === "undo") {
      if (view.isSettled && this.#response.last) this.#undo(...this.#response.last);
    } else if (action === "redo") {
      const { undone } = this.#response;
      if (view.isSettled && undone) this.#save({ redo: { uid: crypto.randomUUID(), of: undone.version } });
    } else if (action === "close" && !this.$("dialog[open]")) {
      view.write({ "notice-text": "" });
    } else if (action === "confirm" && view.state === "idle") {
      this.#withSkipped = view.isSettled && this.#response.skipped > 0;
      if (this.#withSkipped) this.#refresh();
    } else {
      const before = JSON.stringify(view.marks);
      view.act(action, place);
      if (view.state === "shown" && JSON.stringify(view.marks) !== before) this.drafts.keep(view.screen.sheet, view.marks);
    }
  }

  #undo(of, summary, isFlag) {
    const undo = () => this.#save({ undo: { uid: crypto.randomUUID(), of, lift_flag: isFlag } });
    if (isFlag) this.question.ask({ ...LIFT_FLAG, intro: `The answer to undo: ${summary}` }, undo);
    else undo();
  }

  #onTick() {
    if (document.hidden || this.view.state === "busy") return;
    const silentMs = performance.now() - this.connection.calledAt;
    const isAway = performance.now() - this.#activeAt >= AWAY_MS;
    if (this.view.state !== "shown") {
      if (silentMs >= POLL_MS) this.#refresh();
    } else if (this.connection.isDown ? silentMs >= POLL_MS : silentMs >= RENEW_MS && !isAway) {
      this.#renew();
    }
  }

  /** Keep the lease, and no more: the sheet never changes under a person who is about to press a key. */
  async #renew() {
    if (this.view.state !== "shown" || this.isRenewing) return;
    this.isRenewing = true;
    // The connection itself tells of an outage.
    await Promise.allSettled([this.connection.call("request", this.#request({ showing: this.view.screen.sheet }))]);
    this.isRenewing = false;
  }

  #refresh() {
    if (!this.question.isOpen) this.#send({ showing: this.view.screen?.sheet ?? this.drafts.latestSheet }, false);
  }

  #save(fields) {
    // The next sheet's pictures are decoded while the server writes.
    const next = this.#response.screens[1];
    if (fields.answer && next) this.#images.decoded(next.sheet);
    return this.#send(fields, true);
  }

  /** The page stays as it is, and takes no other verdict, until the server has replied. */
  async #send(fields, saves) {
    const view = this.view;
    if (view.state === "busy") return;
    const before = view.state;
    view.state = "busy";
    closeDialogs(this.root);
    try {
      const response = await this.connection.send("request", this.#request(fields), { saves });
      if (fields.answer || fields.redo) this.drafts.discard(view.screen.sheet);
      if (this.signal.aborted) return;
      view.write({ problem: "" });
      this.#notify(response.notice, fields);
      const keepsMarks = !saves && before === "shown" && isSame(response.screens[0]?.sheet, view.screen.sheet);
      if (keepsMarks) {
        this.#describe(response);
        view.state = before;
      } else {
        await this.#show(response);
      }
    } catch (error) {
      if (!error.isRefusal) throw error;
      view.write({ problem: `${saves ? "Not saved. " : ""}${error.message}` });
      view.state = before;
    }
  }

  /** What an answer has caused stays up through the next answers, since a quick person would miss it. */
  #notify(notice, { answer, undo, redo }) {
    if (notice || undo || redo || (answer && !this.#noticeStays)) {
      this.view.write({ "notice-text": notice });
      this.#noticeStays = !undo;
    }
  }

  #request(fields) {
    const { annotator, review, mislabelled } = this.data;
    return { annotator, review, mislabelled, skipped: this.#withSkipped, ...fields };
  }

  async #show(response) {
    const [screen] = response.screens;
    const images = screen && await this.#images.decoded(screen.sheet);
    if (this.signal.aborted) return;
    this.#describe(response);
    if (screen) {
      const earlier = response.undone ? Marks.ofPast(response.undone) : new Marks(screen);
      this.view.show(screen, this.drafts.marksFor(screen) ?? earlier, images);
      this.view.caption(response.captions);
      if (response.task) this.view.write({ task: response.task });
    } else {
      this.#withSkipped = false;
      this.view.clear();
    }
    // After this sheet is painted.
    requestAnimationFrame(() => setTimeout(() => this.#images.keepOnly(this.#response.screens.map((s) => s.sheet))));
  }

  #describe(response) {
    const { left, last, skipped, undone, next_step: next } = response;
    this.#response = response;
    this.view.write({
      standing: `${this.data.annotator} · ${left}`,
      last: last && `${undone ? "Next to undo" : "Saved"}: ${last[1]}`,
      earlier: undone && describeAnswer(undone.screen.sheet, undone),
      skipped: `Enter: go back to the ${skipped} that you skipped`,
      "next-heading": next?.heading ?? "Nothing is waiting for you",
      "next-text": next?.text,
      "next-command": next?.command,
    });
    this.$("#skipped").hidden = !skipped;
    this.$("[data-do=undo]").disabled = !last;
    this.$("nav [data-do=redo]").disabled = !undone;
    this.root.classList.toggle("undone", Boolean(undone));
  }
}
