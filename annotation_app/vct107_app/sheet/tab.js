// What every view needs of its browser tab: the annotator's name, and word of a lost connection.

const NAME = "vct107-annotator";

/** The name is not in the address, so no link carries it. A tab has its own, and a new tab takes the last one given. */
function rememberName(given) {
  if (given && given !== sessionStorage.getItem(NAME)) localStorage.setItem(NAME, given);
  const name = given ?? sessionStorage.getItem(NAME) ?? localStorage.getItem(NAME) ?? "";
  if (name) sessionStorage.setItem(NAME, name);
  return name;
}

/** Streamlit's own box blocks the page, and advises a command that does not start ours. */
function replaceConnectionBox() {
  const app = document.querySelector(".stApp");
  if (app.dataset.testConnectionState === "CONNECTED") {
    document.body.classList.remove("disconnected");
    return;
  }
  const closeButton = document.querySelector(".stDialog button[aria-label=Close]");
  if (closeButton) {
    closeButton.click();
    document.body.classList.add("disconnected");
    window.dispatchEvent(new Event("vct107-disconnected"));
  }
}

const watcher = new MutationObserver(replaceConnectionBox);
watcher.observe(document.body, { childList: true });
watcher.observe(document.querySelector(".stApp"), { attributeFilter: ["data-test-connection-state"] });

export default function mount({ data, setStateValue }) {
  const name = rememberName(data.given);
  if (name !== data.remembered) setStateValue("name", name);
}
