// Which answers History lists, and in which order.

const MINUTE_S = 60;

const secondsAt = (localTime) => (localTime ? new Date(localTime).getTime() / 1000 : null);

export class HistoryFilters {
  /** It starts with the viewer's own answers. */
  constructor(root, annotator, signal, onChange) {
    const form = root.querySelector("#filters");
    this.fields = form.elements;
    this.offer({ people: [annotator], labels: [] });
    this.fields.person.value = annotator;
    this.onChange = onChange;
    form.addEventListener("change", onChange, { signal });
  }

  /** Return the fields of a `HistoryRequest` that select answers. */
  read() {
    const { person, label, kind, since, until, order } = this.fields;
    return {
      person: person.value || null,
      label: label.value || null,
      kind: kind.value || null,
      since: secondsAt(since.value),
      until: until.value ? secondsAt(until.value) + MINUTE_S : null, // The whole of that minute counts.
      oldest_first: order.value === "oldest",
    };
  }

  /** Add the names that are not among the choices yet. No choice goes, since somebody may be making it. */
  offer({ people, labels }) {
    for (const [select, names] of [[this.fields.person, people], [this.fields.label, labels]]) {
      const known = new Set([...select.options].map((option) => option.value));
      select.append(...names.filter((name) => !known.has(name)).map((name) => new Option(name, name)));
    }
  }

  reverse() {
    this.fields.order.selectedIndex = 1 - this.fields.order.selectedIndex;
    this.onChange();
  }
}
