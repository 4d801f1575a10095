// The board: each team in position order, the bans, the threats, and the chance as it stands.

import { byId, classes, element, interval, percent, redraw, small, span, tone } from "./dom.js";
import { POSITIONS } from "./draft.js";

const LABELS = ["1 Carry", "2 Mid", "3 Offlane", "4 Soft sup", "5 Hard sup"];
const UNSURE = 0.6; // below this chance, a position is shown with a question mark
const CURVE_RANGE = 0.3; // a bar is full at this distance from even

// Five hero ids or gaps. Until the server has placed a new hero, it takes the first gap.
function seated(team, guessed, told) {
  const at = (position) => team.find((id) => told[id] === position) ?? team.find((id) => !told[id] && guessed[id] === position);
  const slots = POSITIONS.map(at);
  for (const id of team.filter((id) => !slots.includes(id))) slots[slots.indexOf(undefined)] = id;
  return slots;
}

function positionChoice(hero, at, page) {
  const told = page.board.told[hero.id];
  const certainty = page.advice?.position_certainty[hero.id];
  let guess = "Guess";
  if (!told) guess = certainty ? LABELS[at] + (certainty < UNSURE ? "?" : "") : "…";
  const options = [new Option(guess, ""), ...POSITIONS.map((position) => new Option(`${LABELS[position - 1]} ✓`, position))];
  if (told === "support") options.push(new Option("Support ✓", told));
  const select = element("select", { id: `position-${hero.id}`, ariaLabel: `Position of ${hero.name}` }, ...options);
  select.title = told || !certainty ? "Change the position" : `${percent(certainty)} likely. Click to say where it plays.`;
  select.value = told ?? "";
  select.onchange = () => page.tell(hero, Number(select.value) || select.value);
  return select;
}

function teamSlots(team, page) {
  const hasPositions = page.setup.positions.length > 0;
  const ranked = team === "ally" ? (page.advice?.ranked_positions ?? []) : [];
  const exact = Object.entries(page.board.told).filter(([, position]) => POSITIONS.includes(position));
  return seated(page.board[team], page.guessedPositions, Object.fromEntries(exact)).map((id, at) => {
    if (!id) {
      const className = classes({ slot: true, vacant: true, aimed: team === page.target, ranked: ranked.includes(at + 1) });
      const label = hasPositions ? [small(LABELS[at]), team === "ally" ? "open" : "enemy"] : ["+"];
      return element("button", { className, ariaLabel: `Add an ${team}`, onclick: () => page.aim(team) }, ...label);
    }
    const hero = page.heroes.get(id);
    const name = element("button", { id: `slot-${id}`, className: "filled", title: `Remove ${hero.name}` }, hero.name);
    name.onclick = () => page.remove(hero);
    return element("div", { className: "slot" }, ...(hasPositions ? [positionChoice(hero, at, page)] : []), name);
  });
}

function banChips(page) {
  const chips = page.board.ban.map((id) => {
    const hero = page.heroes.get(id);
    return element("button", { className: "chip filled", title: `Remove ${hero.name}`, onclick: () => page.remove(hero) }, hero.name);
  });
  return [...chips, element("button", { className: "chip", ariaLabel: "Add a ban", onclick: () => page.aim("ban") }, "+")];
}

function threatChip(threat, page) {
  const [likely, left] = [percent(threat.likelihood), percent(threat.win_probability)];
  const title = `${likely} likely, and it would leave you at ${left}. Click if the enemy has taken it.`;
  const onclick = () => page.add(page.heroes.get(threat.hero_id), page.target === "ban" ? "ban" : "enemy");
  return element("button", { className: "chip", title, onclick }, threat.name, small(`${likely} likely`), span("down", `→ ${left}`));
}

function lengthCurve(curve) {
  const minutes = curve.minutes.map(Math.round);
  const labels = [`<${minutes[0]}`, ...minutes.slice(1).map((end, at) => `${minutes[at]}–${end}`), `${minutes.at(-1)}+`];
  const columns = curve.win_probabilities.map((chance, at) => {
    const bar = element("i");
    bar.style.height = `${50 * Math.min(Math.abs(chance - 0.5) / CURVE_RANGE, 1)}%`;
    return span(`fifth ${tone(chance - 0.5)}`, element("b", {}, percent(chance)), span("column", bar), small(labels[at]));
  });
  const title = `${curve.summary} This describes the draft: length is itself an outcome.`;
  return [element("div", { title }, ...columns), element("figcaption", {}, "Such teams won, by minutes")];
}

export function drawBoard(page) {
  const { advice } = page;
  for (const team of ["ally", "enemy"]) redraw(team, teamSlots(team, page));
  redraw("ban", banChips(page));
  redraw("threats", (advice?.best_bans ?? []).map((threat) => threatChip(threat, page)));
  const anyHero = advice && advice.allies.length + advice.enemies.length > 0;
  byId("chance").textContent = advice ? percent(advice.win_probability) : "–";
  byId("range").textContent = anyHero && advice.low !== null ? `${interval(advice)}%` : "";
  byId("share").hidden = !advice;
  if (advice) byId("share").style.width = percent(advice.win_probability);
  redraw("length", anyHero && advice.by_length ? lengthCurve(advice.by_length) : []);
}
