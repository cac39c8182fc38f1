// What is marked on one screen. Photos right of the cut are out; struck ones are out wherever they are.

export class Marks {
  /** `own` has this person's strikes (true) and lifted strikes (false) by photo. They win over the suggestion. */
  constructor({ sheet, suggestion }, own = {}) {
    this.keys = sheet.shown.map((index) => sheet.photos[index]);
    this.own = own;
    this.suggestion = suggestion ?? null;
    const lifted = this.keys.findLastIndex((key) => own[key] === false);
    this.cut = suggestion ? Math.max(lifted, suggestion.lastIndexOf(true)) : this.keys.length - 1;
  }

  /** Return the marks of a `PastAnswer`. A skip, a flag and another's blind vote have none. */
  static ofPast({ screen: { sheet }, action, chosen }) {
    const marks = new Marks({ sheet });
    if (action !== "judge" || !chosen) return marks;
    if (sheet.kind === "row") marks.cut = chosen.lastIndexOf(true);
    marks.keys.forEach((key, n) => {
      if (n <= marks.cut && !chosen[n]) marks.own[key] = true;
    });
    return marks;
  }

  isSuggested(n) { return this.suggestion !== null && !(this.keys[n] in this.own); }

  isStruck(n) { return this.own[this.keys[n]] ?? this.suggestion?.[n] === false; }

  toggle(n) {
    const struck = !this.isStruck(n);
    this.own[this.keys[n]] = struck;
    if (!struck) this.cut = Math.max(this.cut, n);
  }

  /** Move the cut to a photo, which is thereby accepted. */
  cutAt(n) {
    this.own[this.keys[n]] = false;
    this.cut = n;
  }

  /** Return the places of the photos within the cut that only the classifier has struck. */
  suggestedStrikes() {
    return [...this.keys.keys()].filter((n) => n <= this.cut && this.isSuggested(n) && this.isStruck(n));
  }

  asMarked() { return this.keys.map((_, n) => n <= this.cut && !this.isStruck(n)); }

  allButOwnStrikes(last = this.keys.length - 1) { return this.keys.map((key, n) => n <= last && !this.own[key]); }

  /** Give each photo's tile the classes that draw its marks. */
  paint(tiles, isRow) {
    const accepted = this.asMarked();
    tiles.forEach((tile, n) => {
      tile.classList.toggle("yes", accepted[n]);
      tile.classList.toggle("struck", this.isStruck(n));
      tile.classList.toggle("suggested", this.isSuggested(n));
      tile.classList.toggle("cut", isRow && n === accepted.lastIndexOf(true));
    });
  }
}
