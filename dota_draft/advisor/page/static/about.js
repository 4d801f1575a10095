// What the advice rests on: two lines and any warnings on the page, and the rest in the About panel.

import { byId, element, redraw } from "./dom.js";

function unranked(advice) {
  const groups = { [`under ${advice.min_games.toLocaleString("en")} games`]: advice.rare, "no training games": advice.untrained };
  return Object.entries(groups)
    .filter(([, heroes]) => heroes.length)
    .map(([why, heroes]) => `Not ranked, ${why}: ${heroes.map((hero) => hero.name).join(", ")}.`);
}

export function drawAbout({ advice }) {
  if (!advice) return;
  const lines = (tag, texts) => texts.map((text) => element(tag, {}, text));
  const warnings = advice.warnings.filter((text) => !advice.basis.includes(text));
  byId("basis").textContent = advice.basis;
  byId("basis").classList.toggle("dated", warnings.length < advice.warnings.length);
  byId("caveat").textContent = advice.caveat;
  redraw("warnings", lines("li", warnings));
  const model = advice.model.summary.replaceAll(" | ", " · ");
  redraw("facts", lines("p", [advice.basis, model, ...warnings, advice.evidence, ...unranked(advice), ...advice.notes]));
}
