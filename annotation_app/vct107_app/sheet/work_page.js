// The views that deal work: Label, Doubtful and Mislabelled. They store each answer, and show the next sheet.

import { Connection } from "./connection.js";
import { closeDialogs, listen } from "./controls.js";
import { ImageCache } from "./images.js";
import { Marks } from "./marks.js";
import { SheetView } from "./sheet.js";

const POLL_MS = 2000;
const RENEW_MS = 30_000;
const AWAY_MS = 300_000;

const isSame = (sheet, other) => JSON.stringify(sheet) === JSON.stringify(other);

/** The marks that are not saved yet. The tab keeps them through a refresh, or a visit to another view. */
class Draft {
  constructor({ token, annotator, review, mislabelled }) {
    this.name = `vct107-draft ${JSON.stringify([token, annotator, review, mislabelled])}`;
  }

  read() { return JSON.parse(sessionStorage.getItem(this.name)); }

  write(sheet, { own, cut }) { sessionStorage.setItem(this.name, JSON.stringify({ sheet, own, cut })); }

  discard() { sessionStorage.removeItem(this.name); }

  marksFor(screen) {
    const draft = this.read();
    if (!isSame(draft?.sheet, screen.sheet)) return new Marks(screen);
    return Object.assign(new Marks(screen, draft.own), { cut: draft.cut });
  }
}

export default class WorkPage {
  #images = new ImageCache();
  #response = { screens: [] };
  #activeAt = performance.now();
  #withSkipped = false;

  constructor(root, data, signal) {
    this.root = root;
    this.data = data;
    this.signal = signal;
    this.$ = (selector) => root.querySelector(selector);
    this.draft = new Draft(data);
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
    if (action === "undo") {
      const last = this.#response.last;
      if (view.isSettled && last) this.#save({ undo: { uid: crypto.randomUUID(), of: last[0] } });
    } else if (action === "confirm" && view.state === "idle") {
      this.#withSkipped = view.isSettled && this.#response.skipped > 0;
      if (this.#withSkipped) this.#refresh();
    } else {
      view.act(action, place);
      if (view.state === "shown" && Object.keys(view.marks.own).length) this.draft.write(view.screen.sheet, view.marks);
    }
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
    return this.#send({ showing: this.view.screen?.sheet ?? this.draft.read()?.sheet }, false);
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
      if (fields.answer) this.draft.discard();
      if (this.signal.aborted) return;
      view.write({ problem: "" });
      const keepsMarks = !saves && before === "shown" && isSame(response.screens[0]?.sheet, view.screen.sheet);
      if (keepsMarks) view.state = before;
      else await this.#show(response);
    } catch (error) {
      if (!error.isRefusal) throw error;
      view.write({ problem: `${saves ? "Not saved. " : ""}${error.message}` });
      view.state = before;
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
    this.#response = response;
    this.#describe(response);
    if (screen) {
      this.view.show(screen, this.draft.marksFor(screen), images);
      this.view.caption(response.captions);
      if (response.task) this.view.write({ task: response.task });
    } else {
      this.#withSkipped = false;
      this.view.clear();
    }
    // After this sheet is painted.
    requestAnimationFrame(() => setTimeout(() => this.#images.keepOnly(this.#response.screens.map((s) => s.sheet))));
  }

  #describe({ left, last, skipped, next_step: next }) {
    this.view.write({
      standing: `${this.data.annotator} · ${left}`,
      last: last && `Saved: ${last[1]}`,
      skipped: `Enter: go back to the ${skipped} that you skipped`,
      "next-heading": next?.heading ?? "Nothing is waiting for you",
      "next-text": next?.text,
      "next-command": next?.command,
    });
    this.$("#skipped").hidden = !skipped;
    this.$("[data-do=undo]").disabled = !last;
  }
}
