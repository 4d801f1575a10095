// The panel under the search: picks, or the review of a full team.

import { byId, element, redraw, signed, small, span, tone } from "./dom.js";
import { duoRows, pickRows, shownPicks } from "./picks.js";

export const TOP = 10;

function effectRow(label, effect, largest) {
  const bar = element("i");
  bar.style.width = `${(50 * Math.abs(effect)) / largest}%`;
  return element("li", {}, span("label", ...label), span(`bar ${tone(effect)}`, bar), element("b", { className: tone(effect) }, signed(effect)));
}

function pairingLabel({ first, second, relation }) {
  const [firstTeam, secondTeam] = { matchup: ["ally", "enemy"], allies: ["ally", "ally"], enemies: ["enemy", "enemy"] }[relation];
  return [span(firstTeam, first.name), small(relation === "matchup" ? " vs " : " with "), span(secondTeam, second.name)];
}

function reviewRows(advice) {
  const { review } = advice;
  const pairings = review.pairings.slice(0, TOP);
  const largest = Math.max(1, ...[...review.heroes, ...pairings].map((part) => Math.abs(part.effect))); // one scale for all
  const column = (title, rows) => element("div", {}, element("h2", {}, title), element("ul", {}, ...rows));
  const heroes = review.heroes.map((hero) => effectRow([span(hero.relation, hero.name)], hero.effect, largest));
  const lean = { allies: "up", enemies: "down" }[review.ahead] ?? "";
  return [
    element("p", { className: "verdict" }, element("b", { className: lean }, review.verdict), small(advice.by_length?.summary ?? "")),
    element(
      "div",
      { className: "review" },
      column("Each hero, in points for you", heroes),
      column("Matchups and partnerships", pairings.map((pairing) => effectRow(pairingLabel(pairing), pairing.effect, largest))),
    ),
  ];
}

function subtitle(advice, page) {
  if (advice.review) return "";
  const parts = [];
  if (advice.duos.length) {
    const pool = page.filters.partnerPool.map((id) => page.heroes.get(id).name);
    if (pool.length) parts.push(`your partner plays ${pool.join(", ")}`);
    if (advice.duos.some((duo) => duo.level)) parts.push("≈ may be as good as the first");
    return parts.join(" · ");
  }
  if (advice.ranked_positions.length % 5) parts.push(`for position ${advice.ranked_positions.join(", ")}`);
  if (page.sort) parts.push(`sorted by ${page.heroes.get(page.sort).name}`);
  else if (advice.level_picks) parts.push(`${advice.level_picks} may be as good (≈)`);
  return parts.join(" · ");
}

function notes(advice) {
  const line = (text, className = "") => element("p", { className }, text);
  const withReasons = advice.duos.length ? advice.looked_up : advice.picks; // a pair has none
  return [
    line(withReasons.length ? "Reasons are in percentage points. Select a pick's figures for the games behind them." : ""),
    line(advice.picks.length ? (advice.by_length?.summary ?? "") : "", "short-only"), // in place of the chart
    line(advice.caveat, "phone-only"), // a wide page shows it in its frame
  ];
}

// What each row of the list would add to the team, from the top.
export function choices(advice) {
  if (!advice) return [];
  if (!advice.duos.length) return shownPicks(advice).map((pick) => [pick]);
  return [...advice.looked_up.map((pick) => [pick]), ...advice.duos.map((duo) => [duo.yours, duo.partners])];
}

function rows(advice, page) {
  if (advice.review) return reviewRows(advice);
  if (advice.duos.length) return [...pickRows(advice.looked_up, page), ...duoRows(advice.duos, page)];
  return pickRows(shownPicks(advice), page);
}

// With no advice the panel is emptied: showing nothing is better than showing the answer for another board.
export function drawAnswer(page) {
  const { advice } = page;
  const ranked = advice?.duos.length ? 0 : Object.keys(advice?.ranking ?? {}).length;
  redraw("picks", advice ? rows(advice, page) : []);
  byId("advice").classList.toggle("reviewing", Boolean(advice?.review));
  byId("title").textContent = advice?.duos.length ? "Best two together" : "Best picks";
  byId("subtitle").textContent = advice ? subtitle(advice, page) : "";
  Object.assign(byId("more"), { hidden: ranked <= TOP, textContent: page.showAll ? `Show the best ${TOP}` : `Show all ${ranked}` });
  redraw("notes", advice ? notes(advice) : []);
}
