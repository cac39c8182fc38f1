// Draw one page of past answers, each with its photos and marks.

import { describePast, timeOf } from "./answer_text.js";
import { imageUrls, linkTo } from "./images.js";
import { Marks } from "./marks.js";
import { PAST_TASKS } from "./sheet.js";

/** Tell of each photo of an answer whether anybody has flagged it. `flagged` is that of the `HistoryResponse`. */
export const flaggedIn = ({ screen: { sheet } }, flagged) => sheet.shown.map((n) => flagged.includes(sheet.photos[n]));

export function drawAnswers(root, { answers, flagged }) {
  const copy = (id) => document.importNode(root.querySelector(id).content.firstElementChild, true);
  const items = answers.map((past, place) => {
    const item = copy("#past-answer");
    describe(item, past, place);
    const tiles = flaggedIn(past, flagged).map((isFlagged, n) => fillTile(copy("#past-photo"), past.screen, n, isFlagged));
    if (past.action === "judge" && past.chosen) Marks.ofPast(past).paint(tiles, past.screen.sheet.kind === "row");
    item.querySelector("ol").append(...tiles);
    return item;
  });
  root.querySelector("#answers").replaceChildren(...items);
}

function describe(item, past, place) {
  const { sheet } = past.screen;
  const latest = past.versions.at(-1);
  const texts = {
    "button kbd": place + 1,
    ".task": PAST_TASKS[sheet.kind],
    ".label": sheet.label,
    ".given": `${sheet.year} · no. ${past.number.toLocaleString("en")} by ${past.annotator} · ${timeOf(past.versions[0])}`,
    ".said": describePast(past),
    ".changed": past.versions.length > 1 ? `${lastStep(past)} by ${latest.by}, ${timeOf(latest)}` : "",
  };
  for (const [selector, text] of Object.entries(texts)) item.querySelector(selector).textContent = text;
  item.dataset.kind = sheet.kind;
  item.classList.toggle("undone", past.undone);
  item.classList.toggle("locked", !past.may_change);
}

function lastStep({ undone, versions }) {
  if (undone) return "undone";
  return versions.at(-2).summary === "undone" ? "answered again" : "changed";
}

/** A flagged photo is neither fetched nor linked. */
function fillTile(tile, screen, n, isFlagged) {
  tile.querySelector(".number").textContent = n + 1;
  tile.classList.toggle("flagged", isFlagged);
  if (!isFlagged) {
    const image = { src: imageUrls(screen.sheet)[n], alt: `Photo ${n + 1}`, title: screen.credits[n] ?? "", draggable: false };
    tile.querySelector(".picture").prepend(Object.assign(new Image(), image));
    linkTo(tile.querySelector("a"), screen.pages[n]);
  }
  return tile;
}
