// The History view: pages of past answers, any of which can be reopened.

import { AnswerEditor } from "./answer_editor.js";
import { drawAnswers, flaggedIn } from "./answer_list.js";
import { Connection } from "./connection.js";
import { closeDialogs, listen } from "./controls.js";
import { HistoryFilters } from "./history_filters.js";
import { Question } from "./question.js";

const PER_PAGE = 3; // Of ten photos each. Flickr allows 30 on a screen.
const FIELDS = { p: "person", c: "label", k: "kind", t: "since", g: "page" };
const KEYS = { ...FIELDS, o: "order", home: "first", end: "last" };
const SHOW_FLAGGED = {
  heading: "Show flagged photos?",
  intro: "This answer has photos that were flagged as unsafe, or as taken without consent.",
  lines: [],
  yes: "Show them",
  key: "Y",
};

export default class HistoryPage {
  #response = { answers: [], total: 0 };
  #index = 0; // Of the answer under the cursor, among all that are selected.
  #loads = 0;

  constructor(root, data, signal) {
    root.querySelector("#problems").after(root.parentNode.querySelector("#history-parts").content);
    root.classList.add("history");
    root.classList.remove("editing");
    this.root = root;
    this.annotator = data.annotator;
    this.$ = (selector) => root.querySelector(selector);
    this.connection = new Connection(root, data.token, signal);
    this.question = new Question(root);
    this.filters = new HistoryFilters(root, data.annotator, signal, () => this.#load(0));
    this.editor = new AnswerEditor(root, data, signal, {
      connection: this.connection,
      question: this.question,
      onClose: (text, hasFailed) => {
        this.#load(this.#index);
        this.view.write({ [hasFailed ? "problem" : "notice-text"]: text });
      },
    });
    this.view = this.editor.view;
    this.view.clear();

    listen(root, signal, (action, place) => this.#act(action, place), KEYS);
    this.$("#page").addEventListener("change", ({ target }) => this.#turnTo(Math.trunc(target.value) - 1), { signal });
    // The list's keys do nothing while a field has the focus.
    const leaveField = ({ key }) => (key === "Enter" || key === "Escape") && root.focus({ preventScroll: true });
    for (const field of root.querySelectorAll("input, select")) field.addEventListener("keydown", leaveField, { signal });
    window.addEventListener("vct107-disconnected", () => this.editor.past || this.#load(this.#index), { signal });
    this.#load(0);
  }

  get #page() { return Math.floor(this.#index / PER_PAGE); }

  get #pages() { return Math.max(1, Math.ceil(this.#response.total / PER_PAGE)); }

  #act(action, place) {
    const turns = { left: this.#page - 1, right: this.#page + 1, first: 0, last: this.#pages - 1 };
    if (action === "agree") this.question.agree();
    else if (this.editor.past) this.editor.act(action, place);
    else if (action === "close") this.#dismiss();
    else if (action === "order") this.filters.reverse();
    else if (Object.values(FIELDS).includes(action)) this.#focusOn(action);
    else if (action in turns) this.#turnTo(turns[action]);
    else if (action === "up" || action === "down") this.#step(action === "up" ? -1 : 1);
    else if (action === "pick" || action === "confirm") this.#open(place ?? this.#index % PER_PAGE);
  }

  #dismiss() {
    closeDialogs(this.root);
    this.view.write({ problem: "", "notice-text": "" });
  }

  #focusOn(name) {
    const field = this.$(`#history [name=${name}]`);
    field.focus();
    field.select?.();
  }

  #turnTo(page) { this.#load(Math.max(0, Math.min(this.#pages - 1, page)) * PER_PAGE); }

  #step(by) {
    const index = Math.max(0, Math.min(this.#response.total - 1, this.#index + by));
    if (Math.floor(index / PER_PAGE) === this.#page) this.#moveTo(index);
    else this.#load(index);
  }

  #moveTo(index) {
    this.#index = index;
    [...this.$("#answers").children].forEach((item, n) => item.classList.toggle("current", n === index % PER_PAGE));
    this.$("#answers > .current")?.scrollIntoView({ block: "nearest" });
  }

  #open(place) {
    const { answers, flagged, lead } = this.#response;
    const past = answers[place];
    if (!past || this.view.state === "busy") return;
    this.#dismiss();
    this.#moveTo(this.#page * PER_PAGE + place);
    if (!past.may_change) {
      const who = [...new Set([past.annotator, lead ?? past.annotator])].join(" or ");
      this.view.write({ "notice-text": `Only ${who} may change that answer.` });
    } else if (flaggedIn(past, flagged).includes(true)) {
      this.question.ask(SHOW_FLAGGED, () => this.editor.open(past));
    } else {
      this.editor.open(past);
    }
  }

  /** Show the page that has the answer with this index. Of several calls that are out, the last one wins. */
  async #load(index) {
    const load = ++this.#loads;
    this.#index = index;
    this.view.state = "busy";
    this.#dismiss();
    const request = { annotator: this.annotator, ...this.filters.read(), start: this.#page * PER_PAGE, limit: PER_PAGE };
    try {
      const response = await this.connection.send("history", request);
      if (response && load === this.#loads) this.#show(response);
    } catch (error) {
      if (!error.isRefusal) throw error;
      this.view.write({ problem: error.message });
    }
    if (load === this.#loads && !this.editor.past) this.view.state = "idle";
  }

  #show(response) {
    const { answers, total } = response;
    this.#response = response;
    this.filters.offer(response);
    drawAnswers(this.root, response);
    this.#moveTo(this.#index);
    this.view.write({
      pages: `of ${this.#pages.toLocaleString("en")} · ${total.toLocaleString("en")} answer${total === 1 ? "" : "s"}`,
      empty: total ? "The photos of these answers were removed." : "No answer fits these choices.",
    });
    this.$("#empty").hidden = answers.length > 0;
    Object.assign(this.$("#page"), { value: this.#page + 1, max: this.#pages });
    for (const name of ["first", "left"]) this.$(`#pager [data-do=${name}]`).disabled = this.#page === 0;
    for (const name of ["right", "last"]) this.$(`#pager [data-do=${name}]`).disabled = this.#page >= this.#pages - 1;
  }
}
