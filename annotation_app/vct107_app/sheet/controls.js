// Turn key presses and clicks into named actions. An element's `data-do` names the action of a click on it.

const KEYS = {
  enter: "confirm", a: "all", n: "none", s: "skip", u: "undo", r: "redo", f: "flag", w: "wrap", " ": "enlarge",
  escape: "close", arrowleft: "left", arrowright: "right", arrowup: "up", arrowdown: "down",
};
const REPEATING = ["left", "right"];

/** Call `act(action, place)` for each of them. `place` is that of the item which is meant, if any. */
export function listen(root, signal, act, moreKeys = {}) {
  const keys = { ...KEYS, ...moreKeys };
  // Captured, so that Streamlit's own keys do not see them.
  window.addEventListener("keydown", (event) => onKey(event, root, act, keys), { signal, capture: true });
  root.addEventListener("click", (event) => onClick(event, root, act), { signal });
  // A clicked link keeps the focus, and Enter would follow it again.
  const refocus = (event) => {
    const isOnLink = event.detail && event.composedPath().some((node) => node.matches?.("a"));
    if (isOnLink) setTimeout(() => (root.querySelector("dialog[open]") ?? root).focus({ preventScroll: true }));
  };
  window.addEventListener("click", refocus, { signal, capture: true });
  root.focus({ preventScroll: true });
}

/** Return the place in its list of the item that an event is on, or undefined. */
export function placeOf(event) {
  const item = event.target.closest("[data-places] > li");
  return item ? [...item.parentNode.children].indexOf(item) : undefined;
}

export function openDialog(dialog) {
  dialog.showModal();
  dialog.focus(); // Else Enter would press its first button.
}

export function closeDialogs(root) {
  for (const dialog of root.querySelectorAll("dialog[open]")) {
    dialog.close();
    root.focus({ preventScroll: true }); // Else Enter would press the button that opened it.
  }
}

function onKey(event, root, act, keys) {
  const target = event.composedPath()[0];
  const key = keyOf(event);
  const isNative = target.matches?.("input, textarea, select, [role=option]")
    || (target.matches?.("a, button") && (key === "enter" || key === " "));
  if (isNative || key === null) return;
  const question = root.querySelector("dialog.question[open]");
  const [action, place] = question ? [answerTo(question, event, key)] : actionOf(event, key, keys);
  if (!action) return;
  event.preventDefault();
  event.stopPropagation();
  if (!event.repeat || REPEATING.includes(action)) act(action, place);
}

/** Return a key's name in lower case, whatever the keyboard's layout, or null if it must do nothing. */
function keyOf(event) {
  // Digits go by their place on the keyboard: with Shift, or on a French one, they type other signs.
  const digit = /^(?:Digit|Numpad)(\d)$/.exec(event.code)?.[1];
  // Without NumLock, or with Shift on Windows, the number pad sends arrows, which must not cut.
  if (digit) return event.code.startsWith("Numpad") && event.key !== digit ? null : digit;
  const key = event.key.toLowerCase();
  return /^[^\x00-\x7f]$/.test(key) ? event.code.replace("Key", "").toLowerCase() : key;
}

function actionOf(event, key, keys) {
  if (event.altKey) return [];
  if (event.ctrlKey || event.metaKey) {
    if (key === "z") return [event.shiftKey ? "redo" : "undo"];
    return key === "y" && event.ctrlKey ? ["redo"] : [];
  }
  if (/^\d$/.test(key)) return [event.shiftKey ? "strike" : "pick", (Number(key) + 9) % 10];
  return [keys[key]];
}

/** While a question is open, only the keys in its elements' `data-key` count. */
function answerTo(question, event, key) {
  if (event.altKey || event.ctrlKey || event.metaKey) return undefined;
  return [...question.querySelectorAll("[data-key]")].find((element) => element.dataset.key === key)?.dataset.do;
}

function onClick(event, root, act) {
  const action = event.target.closest("[data-do], a")?.dataset.do;
  if (!action) return;
  if (event.detail <= 1 || action === "strike") act(action, placeOf(event));
  if (!root.querySelector("dialog[open]")) root.focus({ preventScroll: true });
}
