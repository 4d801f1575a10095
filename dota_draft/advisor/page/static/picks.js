// The list: single picks with their reasons, or a party's pairs.

import { classes, element, interval, percent, signed, small, span, tone } from "./dom.js";

const STRONG = 4; // points at which a reason's cell has its full colour

// For a narrow column: "Crystal Maiden" is CM, and "Necrophos" is Necro.
function shortName(name) {
  const words = name.split(/[ -]/);
  if (words.length > 1) return words.map((word) => word[0]).join("");
  return name.length > 6 ? name.slice(0, 5).replace(/e$/, "") : name;
}

// Own strength, then the heroes on the board, then whatever they leave unexplained.
function reasonsOf(pick, combination) {
  const reasons = [{ relation: "own", lead: "own", name: "strength", effect: pick.own_strength, games: pick.games, win_rate: pick.win_rate }];
  for (const reason of pick.reasons) reasons.push({ ...reason, lead: reason.relation === "ally" ? "with" : "vs" });
  if (combination) reasons.push({ relation: "own", lead: "in", name: "combination", effect: pick.combination });
  return reasons;
}

function observed(reason) {
  if (reason.games === undefined) return "";
  return reason.games ? `won ${percent(reason.win_rate)} of ${reason.games.toLocaleString("en")}` : "no games";
}

function reasonCell(reason) {
  const cell = span(classes({ reason: true, [tone(reason.effect)]: true, slight: Math.abs(reason.effect) < 0.5 }), signed(reason.effect));
  cell.style.setProperty("--heat", Math.min(Math.abs(reason.effect) / STRONG, 1));
  cell.title = [`${signed(reason.effect)} points ${reason.lead} ${reason.name}`, observed(reason)].filter(Boolean).join("; ");
  return cell;
}

function reasonTitle(reason, page) {
  if (reason.relation === "own") return span("reason", reason.lead === "own" ? "own" : "combo");
  const properties = { id: `sort-${reason.hero_id}`, className: `reason ${reason.relation}`, title: `Sort by ${reason.lead} ${reason.name}` };
  const button = element("button", properties, small(reason.lead), shortName(reason.name));
  return Object.assign(button, { ariaPressed: page.sort === reason.hero_id, onclick: () => page.sortBy(reason.hero_id) });
}

const reasonText = (reason) => span("said", span(tone(reason.effect), signed(reason.effect)), ` ${reason.lead} ${reason.name}`);

// Where there is no room for columns: the reason that the list is sorted by, then the largest.
function mainReasons(reasons, page) {
  const weight = (reason) => (page.sort && reason.hero_id === page.sort ? 1000 : Math.abs(reason.effect));
  return span("why", ...[...reasons].sort((a, b) => weight(b) - weight(a)).slice(0, 2).map(reasonText));
}

function details(pick, reasons, page) {
  const lines = reasons.map((reason) => {
    const parts = [reasonText(reason), small(observed(reason))];
    if (!reason.hero_id) return element("p", {}, ...parts);
    return element("button", { title: "Sort by this", onclick: () => page.sortBy(reason.hero_id) }, ...parts);
  });
  lines.push(element("p", {}, `Number ${pick.tier_place} by plain win rate`));
  const { reply } = pick;
  if (reply) {
    lines.push(element("p", {}, `Reply: ${reply.name}`, small(`${percent(reply.likelihood)} likely, leaves ${percent(reply.win_probability)}`)));
  }
  return element("div", { className: "details" }, ...lines);
}

// The chance, and its interval as figures and as a bar on one scale for all `rows`.
function chanceCells(row, rows) {
  if (row.low === null) return [span("win", percent(row.win_probability)), span("range")];
  const [least, most] = [Math.min(...rows.map((other) => other.low)), Math.max(...rows.map((other) => other.high))];
  const bar = element("i");
  bar.style.left = `${(100 * (row.low - least)) / (most - least)}%`;
  bar.style.right = `${(100 * (most - row.high)) / (most - least)}%`;
  return [span("win", percent(row.win_probability)), span("range", small(interval(row)), span("whisker", bar))];
}

function placeCell(place, level) {
  const cell = span("place", level ? `≈${place}` : place);
  if (level) cell.title = "The model cannot tell this apart from the best";
  return cell;
}

function positionBadge({ position, unusual }) {
  if (!position) return [];
  const title = unusual ? `Seldom played at position ${position}` : `Position ${position}`;
  return [element("span", { className: classes({ badge: true, unusual }), title }, unusual ? `${position}?` : position)];
}

const hint = (effect) => element("kbd", { className: "hint" }, { ban: "↵ ban", pool: "↵ ★", look: "↵ look" }[effect] ?? "↵");
const hasNewReply = (pick) => pick.reply?.is_new;

function pickRow(pick, reasons, rows, page) {
  const hero = page.heroes.get(pick.hero_id);
  const ranked = pick.hero_id in page.advice.ranking;
  const take = element("button", { className: "take", onclick: () => page.take([pick]) }, ...positionBadge(pick));
  take.append(element("b", {}, pick.name), ...(ranked ? [] : [small("filtered out")]));
  take.append(...(pick.from_history ? [small("from history")] : []), hint(page.effectOfTaking(hero.id)));
  const starred = page.pool.includes(hero.id);
  const star = element("button", { id: `star-${hero.id}`, className: "star", onclick: () => page.star(hero) }, starred ? "★" : "☆");
  Object.assign(star, { ariaLabel: `${pick.name} in your pool`, ariaPressed: starred });
  const opened = page.opened === hero.id;
  const figures = element("button", { id: `why-${hero.id}`, className: "figures", ariaExpanded: opened, title: "Show the games behind this" });
  figures.append(...chanceCells(pick, rows), span("reasons", ...reasons.map(reasonCell)));
  figures.onclick = () => page.open(hero.id);
  if (rows.some(hasNewReply)) {
    figures.append(span("reply", ...(hasNewReply(pick) ? [span("name", pick.reply.name), small(percent(pick.reply.likelihood))] : [])));
  }
  const className = classes({ pick: true, row: true, leading: pick.level || (ranked && pick.place === 1), looked: page.lookedUp === hero.id });
  const row = element("div", { className }, placeCell(pick.place, pick.level), take, star, figures, mainReasons(reasons, page));
  if (opened) row.append(details(pick, reasons, page));
  return row;
}

const chanceTitles = (row) => [span("win", "Win"), span("range", row.low === null ? "" : "95% interval")];

// The picks in the order shown: a hero that was looked up comes first.
export function shownPicks(advice) {
  const looked = advice.looked_up.map((pick) => pick.hero_id);
  return [...advice.looked_up, ...advice.picks.filter((pick) => !looked.includes(pick.hero_id))];
}

export function pickRows(picks, page) {
  if (!picks.length) return [];
  const combination = picks.some((pick) => Math.abs(pick.combination) >= 0.05);
  const reasons = picks.map((pick) => reasonsOf(pick, combination));
  const titles = span("figures", ...chanceTitles(picks[0]), span("reasons", ...reasons[0].map((reason) => reasonTitle(reason, page))));
  if (picks.some(hasNewReply)) titles.append(span("reply", "Reply, how likely"));
  return [
    element("div", { className: "titles row" }, span("place"), span("who", "Hero"), span("star"), titles),
    ...picks.map((pick, at) => pickRow(pick, reasons[at], picks, page)),
  ];
}

export function duoRows(duos, page) {
  const rows = duos.map((duo, at) => {
    const heroes = [duo.yours, duo.partners];
    const names = heroes.map((hero) => span("one", ...positionBadge(hero), element("b", {}, hero.name)));
    const take = element("button", { className: "take", onclick: () => page.take(heroes) }, ...names, hint());
    const figures = span("figures", ...chanceCells(duo, duos), span(`synergy ${tone(duo.synergy)}`, signed(duo.synergy)));
    return element("div", { className: classes({ pick: true, duo: true, row: true, leading: duo.level || at === 0 }) }, placeCell(at + 1, duo.level), take, figures);
  });
  const titles = [span("who", span("one", "You"), span("one", "Partner")), span("figures", ...chanceTitles(duos[0]), span("synergy", "Synergy"))];
  return [element("div", { className: "titles duo row" }, span("place"), ...titles), ...rows];
}
