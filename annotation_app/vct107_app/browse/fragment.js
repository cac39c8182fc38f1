// Show HTML that the server renders, and send it what is clicked. templates/browse/parts.html.jinja lists the attributes.

const SETTLE_MS = 300; // So that a double press answers one screen.
const SLOW_MS = 15_000;

class View {
  constructor(root, data, signal) {
    Object.assign(this, { root, data, shownAt: 0, waiting: false });
    this.content = root.querySelector("#content");
    this.problem = root.querySelector("#problem");
    this.storageKey = `vct107-${data.route}-${data.token}`;
    this.query = JSON.parse(sessionStorage.getItem(this.storageKey) ?? "{}");
    root.addEventListener("click", (event) => this.click(event), { signal });
    root.addEventListener("change", (event) => this.choose(event.target), { signal });
    root.addEventListener("submit", (event) => this.submit(event), { signal });
    root.addEventListener("cancel", () => this.send({ opened: null }), { signal, capture: true });
    window.addEventListener("keydown", (event) => this.press(event), { signal, capture: true });
    this.send({ opened: null });
  }

  click({ target }) {
    const button = target.closest("button");
    if (button?.dataset.go) this.send(JSON.parse(button.dataset.go));
    else if (button?.dataset.do) this.act(button, {});
    else if (target.matches("dialog")) this.send({ opened: null }); // The backdrop.
  }

  choose(select) {
    if (select.dataset.go) this.send({ ...JSON.parse(select.dataset.go), [select.name]: JSON.parse(select.value) });
  }

  submit(event) {
    event.preventDefault();
    const fields = {};
    for (const field of event.target.querySelectorAll("[name]")) {
      if (field.type === "text") fields[field.name] = field.value;
      else if (field.type !== "checkbox") fields[field.name] = JSON.parse(field.value);
      else if (field.checked) (fields[field.name] ??= []).push(JSON.parse(field.value));
    }
    this.act(event.target, fields);
  }

  press(event) {
    const focused = event.composedPath()[0];
    const isTyping = focused.matches("input[type=text], textarea") || (focused.matches("select") && !/^Arrow(Left|Right)$/.test(event.key));
    const isOwnEnter = event.key === "Enter" && focused.matches("button:not(.tab), a");
    if (isTyping || isOwnEnter || event.ctrlKey || event.metaKey || event.altKey) return;
    const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    const keyed = (this.content.querySelector("dialog") ?? this.content).querySelectorAll("[data-key]");
    const element = [...keyed].find((each) => each.dataset.key === key);
    if (!element) return;
    event.preventDefault();
    if (!event.repeat) element.click();
  }

  act(element, fields) {
    const isTooSoon = element.closest("[data-settles]") && performance.now() - this.shownAt < SETTLE_MS;
    if (this.waiting || isTooSoon) return;
    element.uid ??= crypto.randomUUID(); // If the reply is lost, a second click stores nothing more.
    this.send({}, { ...JSON.parse(element.dataset.do), ...fields, uid: element.uid });
  }

  async send(change, action) {
    const ticket = (this.ticket = {});
    this.setWaiting(true);
    try {
      const fragment = await this.fetch({ ...this.data.sender, query: { ...this.query, ...change }, action });
      if (ticket === this.ticket) await this.show(fragment);
    } catch (error) {
      this.problem.textContent = error.message;
      this.content.querySelector("dialog")?.remove();
      this.query.opened &&= null;
    }
    if (ticket === this.ticket) this.setWaiting(false);
  }

  async fetch(request) {
    const address = `/api/${this.data.route}?token=${this.data.token}`;
    const signal = request.action ? AbortSignal.timeout(SLOW_MS) : undefined;
    const response = await fetch(address, { method: "POST", body: JSON.stringify(request), signal }).catch(() => {
      throw new Error("The server does not answer, so that may not be stored. Start `vct107 annotate` again, and repeat it.");
    });
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  }

  async show({ html, query }) {
    this.query = query;
    sessionStorage.setItem(this.storageKey, JSON.stringify({ ...query, opened: undefined }));
    const focusedId = this.root.getRootNode().activeElement?.id || this.openerId;
    // The browser may not cache the pictures, so those that stay on the screen are moved over.
    const loaded = new Map([...this.content.querySelectorAll("img")].map((image) => [image.dataset.src, image]));
    this.content.innerHTML = html;
    this.problem.textContent = "";
    for (const image of this.content.querySelectorAll("img")) {
      const earlier = loaded.get(image.dataset.src);
      loaded.delete(image.dataset.src);
      if (earlier?.naturalWidth) image.replaceWith(Object.assign(earlier, { alt: image.alt }));
      else image.src = image.dataset.src;
    }
    this.restoreFocus(focusedId);
    // An answer counts only once its pictures are up. Anything else may be clicked before.
    await Promise.allSettled([...this.content.querySelectorAll("[data-settles] img")].map((image) => image.decode()));
    this.shownAt = performance.now();
  }

  restoreFocus(id) {
    const dialog = this.content.querySelector("dialog");
    if (dialog) {
      this.openerId ??= id;
      dialog.showModal();
      dialog.focus();
    } else {
      const wanted = this.openerId ?? id;
      this.openerId = null;
      if (wanted) this.root.getRootNode().getElementById(wanted)?.focus({ preventScroll: true });
    }
  }

  setWaiting(waiting) {
    this.waiting = waiting;
    this.root.setAttribute("aria-busy", waiting);
  }
}

export default function mount({ data, parentElement }) {
  const root = parentElement.querySelector("main");
  if (!root.closing) {
    root.closing = new AbortController();
    new View(root, data, root.closing.signal);
  }
  return () => {
    root.closing?.abort();
    root.closing = null;
  };
}
