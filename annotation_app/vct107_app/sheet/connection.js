// The calls to the server, and what the page says while one is late or has failed.

const RETRY_MS = 1000;
const SLOW_MS = 400;
const HUNG_MS = 4000;
// A dropped tunnel never answers or fails. A request that is sent twice has the effect of once.
const TIMEOUT_MS = 60_000;

const NO_SERVER = "The server does not answer. Start “vct107 annotate” again, and this page goes on.";
const HUNG = "The server is slow to answer. Keep this tab open, and it goes on by itself.";

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export class Connection {
  #calls = Promise.resolve();
  #unsaved = false;
  /** When the last call went out, and whether it got no reply. */
  calledAt = 0;
  isDown = false;

  constructor(root, token, signal) {
    this.token = token;
    this.signal = signal;
    this.outage = root.querySelector("#outage");
    this.waiting = root.querySelector("#waiting");
    window.addEventListener("beforeunload", (event) => this.#unsaved && event.preventDefault(), { signal });
  }

  /**
   * Repeat a call until the server replies, and throw if it refuses. A call that `saves` goes on after the
   * view is closed. Any other then returns null.
   */
  async send(route, request, { saves = false } = {}) {
    const prefix = saves ? "Not saved yet. " : "";
    const timers = [
      setTimeout(() => (this.waiting.textContent = saves ? "Saving…" : ""), SLOW_MS),
      setTimeout(() => (this.outage.textContent ||= prefix + HUNG), HUNG_MS),
    ];
    this.#unsaved = saves;
    try {
      while (saves || !this.signal.aborted) {
        try {
          return await this.call(route, request, prefix);
        } catch (error) {
          if (error.isRefusal) throw error;
          await pause(RETRY_MS);
        }
      }
      return null;
    } finally {
      timers.forEach(clearTimeout);
      this.waiting.textContent = "";
      this.#unsaved = false;
    }
  }

  /** Make one call. They go one at a time, so that the server sees them in order. */
  call(route, request, prefix = "") {
    const post = () => this.#post(route, request).then(
      (reply) => {
        this.#showOutage("");
        return reply;
      },
      (error) => {
        this.#showOutage(error.isRefusal ? "" : prefix + error.message);
        throw error;
      },
    );
    return (this.#calls = this.#calls.then(post, post));
  }

  async #post(route, request) {
    this.calledAt = performance.now();
    const reply = await fetch(`/api/${route}?token=${this.token}`, {
      method: "POST",
      body: JSON.stringify(request),
      headers: { "Content-Type": "application/json" },
      signal: AbortSignal.timeout(TIMEOUT_MS),
    }).catch(() => {
      throw new Error(NO_SERVER);
    });
    if (!reply.ok) throw Object.assign(new Error(await reply.text()), { isRefusal: reply.status < 500 });
    return reply.json();
  }

  #showOutage(text) {
    this.isDown = text !== "";
    this.outage.textContent = text;
  }
}
