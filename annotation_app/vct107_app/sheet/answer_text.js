// Put a past answer into words.

const FLAGS = { unsafe: "flagged as unsafe", no_consent: "flagged as without consent" };
const TIME = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "short" });

export const isFlag = (action) => action in FLAGS;

export const timeOf = ({ at }) => TIME.format(at * 1000);

/** Return words such as "cut at 8, struck 3, 5" for what was pressed on a sheet. */
export function describeAnswer(sheet, { action, chosen }) {
  if (action !== "judge") return FLAGS[action] ?? { skip: "skipped", undo: "taken back" }[action];
  if (!chosen) return "voted, which only its voter may see";
  if (!chosen.includes(true)) return "none accepted";
  if (!chosen.includes(false)) return "all accepted";
  const end = sheet.kind === "row" ? chosen.lastIndexOf(true) + 1 : chosen.length;
  const struck = [...chosen.keys()].filter((n) => n < end && !chosen[n]).map((n) => n + 1);
  const parts = [sheet.kind === "row" && `cut at ${end}`, struck.length && `struck ${struck.join(", ")}`];
  return parts.filter(Boolean).join(", ");
}

/** Return words for what a `PastAnswer` now says. */
export function describePast(past) {
  const said = describeAnswer(past.screen.sheet, past);
  return past.undone ? `undone (was: ${said})` : said;
}
