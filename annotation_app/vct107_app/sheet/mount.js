// The entry point of a component. Streamlit runs it from a blob, where no relative import would resolve.

export default async function mount({ data, parentElement }) {
  const { default: Page } = await import(`${location.origin}/api/scripts/${data.script}`);
  // Streamlit calls this again when it reconnects. A verdict that is waiting for the server must outlive that.
  const root = parentElement.querySelector("main");
  if (!root.closing) {
    root.closing = new AbortController();
    new Page(root, data, root.closing.signal);
  }
  return () => {
    root.closing?.abort();
    root.closing = null;
  };
}
