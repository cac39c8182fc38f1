// The sheet: one screen of photos, the marks on it, and the calls that store them.
// Text from the server goes in through textContent alone.

// A verdict counts only once its photos have been up this long. So a double press judges one sheet.
const SETTLE_MS = 300;
const RETRY_MS = 1000;
const IDLE_POLL_MS = 2000;
const RENEW_MS = 30_000;
const AWAY_MS = 300_000;

const TASKS = { row: "Cluster row", vote: "Blind vote", review: "Doubtful photos" };
const KEYS = {
  enter: "confirm", a: "all", n: "none", s: "skip", u: "undo", f: "flag", w: "wrap", " ": "enlarge",
  escape: "close", arrowleft: "left", arrowright: "right", arrowup: "cut", arrowdown: "strike",
};

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const photosOf = (sheet) => sheet.shown.map((index) => sheet.photos[index]);
const nameOf = (sheet, key) => JSON.stringify([sheet.kind, sheet.label, key]);

/** What is marked on one screen. Photos right of the cut are out; struck ones are out wherever they are. */
class Marks {
  /** `own` holds this person's strikes by photo, and outlives the screen, so an undo brings them back. */
  constructor({ sheet, suggestion }, own) {
    this.names = photosOf(sheet).map((key) => nameOf(sheet, key));
    this.own = own;
    this.suggestion = suggestion;
    const lifted = this.names.findLastIndex((name) => own.get(name) === false);
    this.cut = suggestion ? Math.max(lifted, suggestion.lastIndexOf(true)) : this.names.length - 1;
  }

  isSuggested(n) { return this.suggestion !== null && !this.own.has(this.names[n]); }

  isStruck(n) { return this.own.get(this.names[n]) ?? this.suggestion?.[n] === false; }

  toggle(n) {
    const struck = !this.isStruck(n);
    this.own.set(this.names[n], struck);
    if (!struck) this.cut = Math.max(this.cut, n);
  }

  asMarked() { return this.names.map((_, n) => n <= this.cut && !this.isStruck(n)); }

  cutAt(cut) { return this.names.map((_, n) => n === cut || (n < cut && !this.isStruck(n))); }

  allButOwnStrikes() { return this.names.map((name) => !this.own.get(name)); }
}

/** The decoded images of the assigned sheets. */
class ImageCache {
  #images = new Map();

  of(sheet) {
    return this.#urls(sheet).map((url) => {
      if (!this.#images.has(url)) {
        const image = Object.assign(new Image(), { src: url, alt: "", draggable: false });
        image.addEventListener("error", () => this.#images.delete(url));
        this.#images.set(url, image);
      }
      return this.#images.get(url);
    });
  }

  loadAhead(sheets) {
    const wanted = new Set(sheets.flatMap((sheet) => this.#urls(sheet)));
    for (const url of this.#images.keys()) if (!wanted.has(url)) this.#images.delete(url);
    for (const sheet of sheets) this.of(sheet);
  }

  #urls(sheet) {
    const query = new URLSearchParams({ label: sheet.label });
    // Two photos may be one file. The fragment gives each an element of its own.
    const url = (key) => `/api/images/${sheet.year}/${key.split(":")[0]}?${query}#${encodeURIComponent(key)}`;
    return photosOf(sheet).map(url);
  }
}

class Page {
  #imageCache = new ImageCache();
  #strikes = new Map();
  #closing = new AbortController();
  #calls = Promise.resolve();
  #response = { screens: [] };
  #marks = null;
  #cursor = 0;
  #shownAt = 0;
  #calledAt = 0;
  #activeAt = performance.now();
  #withSkipped = false;
  #unsaved = false;

  constructor(root, data) {
    this.root = root;
    this.data = data;
    this.$ = (selector) => root.querySelector(selector);
    this.$("#flickr").hidden = !data.fromFlickr;
    this.$("#idle p").hidden = data.mislabelled;
    root.classList.toggle("wrapped", localStorage.getItem("vct107-wrapped") === "true");
    document.cookie = `${data.cookie}=${encodeURIComponent(data.annotator)}; max-age=31536000; path=/; samesite=strict`;

    const signal = this.#closing.signal;
    // Captured, so that Streamlit's own keys do not see them.
    window.addEventListener("keydown", (event) => this.#onKey(event), { signal, capture: true });
    root.addEventListener("click", (event) => this.#onClick(event), { signal });
    // A clicked link keeps the focus, and Enter would follow it again.
    const refocus = (event) => event.detail && event.composedPath().some((node) => node.matches?.("a"))
      && setTimeout(() => (this.$("dialog[open]") ?? root).focus({ preventScroll: true }));
    window.addEventListener("click", refocus, { signal, capture: true });
    window.addEventListener("beforeunload", (event) => this.#unsaved && event.preventDefault(), { signal });
    root.addEventListener("mousemove", (event) => this.#onHover(event), { signal });
    // Another tab may have answered this sheet in the meantime.
    document.addEventListener("visibilitychange", () => document.hidden || this.#send({}), { signal });
    const timer = setInterval(() => this.#onTick(), IDLE_POLL_MS / 2);
    signal.addEventListener("abort", () => clearInterval(timer));
    root.focus({ preventScroll: true });
    this.#state = "idle";
    this.#send({});
  }

  close() { this.#closing.abort(); }

  get #screen() { return this.#response.screens[0]; }

  // "busy" while a call is out or pictures load; then "shown", "idle", or "broken" if a picture failed.
  get #state() { return this.root.dataset.state; }

  set #state(state) { this.root.dataset.state = state; }

  #onKey(event) {
    const target = event.composedPath()[0];
    const key = event.key.toLowerCase();
    const isUndo = (event.ctrlKey || event.metaKey) && key === "z";
    const isNative = target.matches?.("input, textarea, [role=option]")
      || (target.matches?.("a, button") && (key === "enter" || key === " "));
    if (isNative || (!isUndo && (event.ctrlKey || event.metaKey || event.altKey))) return;
    // Digits go by their place on the keyboard: with Shift, or on a French one, they type other signs.
    const digit = /^(?:Digit|Numpad)(\d)$/.exec(event.code)?.[1];
    // Without NumLock, or with Shift on Windows, the number pad sends arrows, which must not cut.
    if (event.code.startsWith("Numpad") && digit && event.key !== digit) return;
    const letter = /^[^\x00-\x7f]$/.test(key) ? event.code.replace("Key", "").toLowerCase() : key;
    const action = isUndo ? "undo" : digit ? (event.shiftKey ? "strike" : "pick") : KEYS[letter];
    if (!action) return;
    event.preventDefault();
    event.stopPropagation();
    if (event.repeat && action !== "left" && action !== "right") return;
    if (!this.$("#flagging").open) this.#do(action, digit ? (Number(digit) + 9) % 10 : this.#cursor);
    else if (digit === "1" || digit === "2") this.#do(digit === "1" ? "unsafe" : "no_consent");
    else if (["close", "left", "right"].includes(action)) this.#do(action);
  }

  #onClick(event) {
    const action = event.target.closest("[data-do], a")?.dataset.do;
    if (!action) return;
    if (event.detail <= 1 || action === "strike") this.#do(action, this.#indexOf(event) ?? this.#cursor);
    if (!this.$("dialog[open]")) this.root.focus({ preventScroll: true });
  }

  #onHover(event) {
    this.#activeAt = performance.now();
    const index = this.#indexOf(event);
    if (index !== null && index !== this.#cursor && this.#state === "shown") this.#moveTo(index);
  }

  #onTick() {
    const now = performance.now();
    if (document.hidden || this.#state === "busy") return;
    if (this.#state !== "shown") {
      if (now - this.#calledAt >= IDLE_POLL_MS) this.#send({});
    } else if (now - this.#calledAt >= RENEW_MS && now - this.#activeAt < AWAY_MS) {
      // Only to keep the lease: the sheet never changes under a person who is about to press a key.
      this.#call({ showing: this.#screen.sheet }).catch((error) => this.#showProblem(error.message));
    }
  }

  #indexOf(event) {
    const photo = event.target.closest("#photos li");
    return photo ? [...photo.parentNode.children].indexOf(photo) : null;
  }

  #do(action, n = this.#cursor) {
    this.#activeAt = performance.now();
    const settled = this.#state !== "busy" && performance.now() - this.#shownAt >= SETTLE_MS;
    if (action === "close") {
      this.#closeDialogs();
    } else if (action === "wrap") {
      localStorage.setItem("vct107-wrapped", this.root.classList.toggle("wrapped"));
    } else if (action === "undo") {
      if (settled && this.#response.last) this.#send({ undo: { uid: crypto.randomUUID(), of: this.#response.last[0] } });
    } else if (action === "skip") {
      if (settled && this.#screen) this.#answer("skip", []);
    } else if (this.#state === "idle" && action === "confirm" && settled && this.#response.skipped) {
      this.#withSkipped = true;
      this.#send({});
    } else if (this.#state === "shown" && n < this.#marks.names.length) {
      const isRow = this.#screen.sheet.kind === "row";
      const named = action === "pick" ? (isRow ? "cut" : "strike") : action;
      if (named !== "cut" || isRow) this.#onPhotos(named, n, settled);
    }
  }

  #onPhotos(action, n, settled) {
    const marks = this.#marks;
    const each = (chosen) => marks.names.map((_, index) => chosen(index));
    const verdicts = {
      confirm: () => this.#answer("judge", marks.asMarked()),
      cut: () => this.#answer("judge", marks.cutAt(n)),
      all: () => this.#answer("judge", marks.allButOwnStrikes()),
      none: () => this.#answer("judge", each(() => false)),
      unsafe: () => this.#answer(action, each((index) => index === n)),
      no_consent: () => this.#answer(action, each((index) => index === n)),
    };
    if (action in verdicts) {
      if (settled) verdicts[action]();
    } else if (action === "left" || action === "right") {
      this.#moveTo(Math.max(0, Math.min(marks.names.length - 1, n + (action === "left" ? -1 : 1))));
    } else if (action === "strike") {
      if (settled) marks.toggle(n);
      this.#moveTo(n);
    } else {
      const dialog = this.$(action === "flag" ? "#flagging" : "#enlarged");
      const wasOpen = dialog.open;
      this.#closeDialogs();
      this.#moveTo(n);
      if (!wasOpen) dialog.showModal();
      dialog.focus();
    }
  }

  #closeDialogs() {
    for (const dialog of this.root.querySelectorAll("dialog[open]")) {
      dialog.close();
      this.root.focus({ preventScroll: true }); // Else Enter would press the button that opened it.
    }
  }

  #answer(action, chosen) {
    const seconds = (performance.now() - this.#shownAt) / 1000;
    this.#send({ answer: { uid: crypto.randomUUID(), sheet: this.#screen.sheet, action, chosen, seconds } });
  }

  /** The page stays as it is, and takes no other verdict, until the server has stored this one. */
  async #send(request) {
    if (this.#state === "busy") return;
    const before = this.#state;
    const isVerdict = "answer" in request || "undo" in request;
    this.#state = "busy";
    this.#unsaved = isVerdict;
    this.#closeDialogs();
    // The next sheet's pictures are decoded while the server writes.
    const next = "answer" in request && this.#response.screens[1];
    if (next) Promise.allSettled(this.#imageCache.of(next.sheet).map((image) => image.decode()));
    while (isVerdict || !this.#closing.signal.aborted) {
      try {
        const response = await this.#call(isVerdict ? request : { showing: this.#screen?.sheet });
        this.#unsaved = false;
        const isSame = JSON.stringify(response.screens[0]?.sheet) === JSON.stringify(this.#screen?.sheet);
        if (isSame && before === "shown" && !isVerdict) break; // Its marks and cursor stay.
        return await this.#show(response);
      } catch (error) {
        this.#showProblem(`${isVerdict ? "Not saved yet. " : ""}${error.message}`);
        if (error.isFinal) break;
        await pause(RETRY_MS);
      }
    }
    this.#unsaved = false;
    this.#state = before;
  }

  /** One at a time, so that the server sees them in order. */
  #call(request) {
    const { annotator, review, mislabelled } = this.data;
    const body = JSON.stringify({ annotator, review, mislabelled, skipped: this.#withSkipped, ...request });
    const options = { method: "POST", body, headers: { "Content-Type": "application/json" } };
    const post = async () => {
      this.#calledAt = performance.now();
      const reply = await fetch(`/api/request?token=${this.data.token}`, options).catch(() => {
        throw new Error("The server does not answer. Start `vct107 annotate` again, and this page goes on.");
      });
      if (!reply.ok) throw Object.assign(new Error(await reply.text()), { isFinal: reply.status < 500 });
      this.#showProblem("");
      return reply.json();
    };
    return (this.#calls = this.#calls.then(post, post));
  }

  async #show(response) {
    const screen = response.screens[0];
    const images = screen ? this.#imageCache.of(screen.sheet) : [];
    const decoded = await Promise.allSettled(images.map((image) => image.decode()));
    if (this.#closing.signal.aborted) return;
    const isBroken = decoded.some(({ status }) => status === "rejected");
    if (screen || this.#screen) this.#shownAt = performance.now();
    this.#response = response;
    this.#marks = screen && new Marks(screen, this.#strikes);
    this.#describe(screen);
    this.$("#photos").replaceChildren(...images.map((image, n) => this.#tile(image, n)));
    if (screen) this.#moveTo(Math.max(0, screen.sheet.kind === "row" ? this.#marks.cut : 0));
    else this.#withSkipped = false;
    if (isBroken) this.#showProblem("A picture did not load, so this sheet cannot be judged. Trying again; S skips it.");
    this.#state = isBroken ? "broken" : screen ? "shown" : "idle";
    // After this sheet is painted.
    requestAnimationFrame(() => setTimeout(() => this.#imageCache.loadAhead(this.#response.screens.map((s) => s.sheet))));
  }

  #describe(screen) {
    const { left, last, skipped } = this.#response;
    const sheet = screen?.sheet;
    const isRow = sheet?.kind === "row";
    const size = isRow ? `${sheet.shown.length} of ${sheet.photos.length.toLocaleString("en")} photos, nearest first` : null;
    const texts = {
      task: TASKS[sheet?.kind],
      label: sheet?.label,
      about: [sheet?.year, screen?.topic, size].filter(Boolean).join(" · "),
      definition: screen?.definition,
      standing: `${this.data.annotator} · ${left}`,
      last: last && `Saved: ${last[1]}`,
      skipped: `Enter: go back to the ${skipped} that you skipped`,
    };
    if (sheet && sheet.label !== this.$("#label").textContent) {
      // After a hundred rows of one class, the eye no longer reads the heading.
      this.$("header").animate([{ background: "var(--highlight)" }, { background: "transparent" }], 1500);
    }
    for (const [id, text] of Object.entries(texts)) this.$(`#${id}`).textContent = text ?? "";
    this.root.dataset.kind = sheet?.kind ?? "idle";
    this.$("#skipped").hidden = !skipped;
    this.$("#suggested").hidden = !screen?.suggestion;
    this.$("[data-do=undo]").disabled = !last;
  }

  #tile(image, n) {
    // Imported, not cloned: a picture that moved into the template's own document would load again.
    const tile = document.importNode(this.$("#photo").content.firstElementChild, true);
    image.title = this.#screen.credits[n] ?? "";
    tile.querySelector(".picture").append(image);
    tile.querySelector("kbd").textContent = (n + 1) % 10;
    this.#link(tile.querySelector("a"), n);
    return tile;
  }

  #link(anchor, n) {
    const href = this.#screen.pages[n];
    if (href) Object.assign(anchor, { href, target: "_blank", rel: "noopener noreferrer" });
    else anchor.removeAttribute("href");
  }

  #moveTo(cursor) {
    this.#cursor = cursor;
    const marks = this.#marks;
    const isRow = this.#screen.sheet.kind === "row";
    const accepted = marks.asMarked();
    const tiles = [...this.$("#photos").children];
    tiles.forEach((tile, n) => {
      const classes = {
        yes: accepted[n], struck: marks.isStruck(n), suggested: marks.isSuggested(n),
        cut: isRow && n === accepted.lastIndexOf(true), cursor: n === cursor,
      };
      for (const [name, on] of Object.entries(classes)) tile.classList.toggle(name, on);
    });
    for (const figure of this.root.querySelectorAll("figure")) {
      figure.querySelector("img").src = tiles[cursor].querySelector("img").src;
      figure.querySelector("a").textContent = this.#screen.credits[cursor] ?? this.#screen.pages[cursor] ?? "";
      this.#link(figure.querySelector("a"), cursor);
    }
    this.$("#enlarged").classList.toggle("struck", marks.isStruck(cursor));
    this.$("#flagged").textContent = isRow ? "this cluster" : `photo ${cursor + 1} and its cluster`;
    this.$("#flagging figure").hidden = isRow;
  }

  #showProblem(text) { this.$("#problem").textContent = text; }
}

export default function mount({ data, parentElement }) {
  // Streamlit calls this again when it reconnects. A verdict that is waiting for the server must outlive that.
  const root = parentElement.querySelector("main");
  root.page ??= new Page(root, data);
  return () => {
    root.page?.close();
    root.page = null;
  };
}
