// The board, its address and the ways to change it. The server keeps nothing but the hero pool.

import { byId, clearAdvice, drawAdvice, element, percent, span } from "./advice.js";
import { matchHeroes, nameKey } from "./search.js";

const GROUPS = { ally: "on your team", enemy: "on the enemy team", ban: "banned" };
const PROMPTS = { ally: "Add an ally", enemy: "Add an enemy", ban: "Add a ban", pool: "Add to or remove from your pool" };
const OPTIONS = ["side", "rank", "role", "attribute", "min_games"];
const TEAM_SIZE = 5;
const TOP = 10;
const search = byId("search");
const emptyBoard = () => ({ ally: [], enemy: [], ban: [] });
const titled = (text) => text[0].toUpperCase() + text.slice(1);
const say = (text) => (byId("message").textContent = text);

async function call(path, method = "GET") {
  const response = await fetch(path, { method }).catch(() => {
    throw new Error("The advisor has stopped. Start it again with dota-draft serve; the board is kept in the address.");
  });
  const body = await response.json();
  if (!response.ok) throw new Error(body.error);
  return body;
}

const setup = await call("api/setup").catch((error) => {
  say(error.message);
  throw error;
});
const heroes = new Map(setup.heroes.map((hero) => [hero.id, hero]));
const tiles = new Map();
const earlier = []; // boards and targets to undo to
let board = emptyBoard();
let pool = setup.pool;
let target = "ally";
let advice = null;
let showAll = false;
let matches = [];
let cursor = -1; // in the matches, or in the picks while nothing is typed
let asking = false;
let changes = 0;

const groupOf = (hero) => Object.keys(GROUPS).find((group) => board[group].includes(hero.id));
const isFull = (group) => (group === "ally" || group === "enemy") && board[group].length === TEAM_SIZE;
const otherTeam = () => (target === "enemy" ? "ally" : "enemy");

function obstacle(hero, group) {
  if (groupOf(hero)) return `${hero.name} is already ${GROUPS[groupOf(hero)]}.`;
  return isFull(group) ? `There are already five heroes ${GROUPS[group]}. Remove one first.` : "";
}

function query() {
  const fields = [
    ...Object.entries(board).map(([group, ids]) => [group, ids.join(",")]),
    ...OPTIONS.map((name) => [name, encodeURIComponent(byId(name).value)]),
    ["only_pool", byId("only_pool").checked ? "1" : ""],
  ];
  return fields.filter(([, value]) => value).map((field) => field.join("=")).join("&");
}

function readAddress() {
  const fields = new URLSearchParams(location.search);
  const problems = [];
  for (const group of Object.keys(GROUPS)) {
    for (const name of fields.getAll(group).join(",").split(",").filter(Boolean)) {
      const fits = setup.heroes.filter((hero) => hero.spellings.includes(nameKey(name)));
      const problem = fits.length === 1 ? obstacle(fits[0], group) : `“${name.slice(0, 40)}” does not name one hero.`;
      if (problem) problems.push(problem);
      else board[group].push(fits[0].id);
    }
  }
  for (const name of OPTIONS) {
    const value = (fields.get(name) ?? "").toLowerCase();
    byId(name).value = value;
    if (byId(name).value === value) continue;
    byId(name).value = "";
    problems.push(`Unknown ${name} “${value.slice(0, 40)}”.`);
  }
  byId("only_pool").checked = fields.get("only_pool") === "1";
  return problems.length ? `Left out of the address: ${problems.slice(0, 3).join(" ")}` : "";
}

// One request at a time. An answer that a change has overtaken is dropped, and the question put again.
async function ask() {
  if (asking) return;
  asking = true;
  byId("advice").ariaBusy = true;
  let asked, answer;
  do {
    asked = changes;
    answer = await call(`api/advice?top=${showAll ? heroes.size : TOP}&replies=${TOP}&${query()}`).catch((error) => error);
  } while (asked !== changes);
  asking = false;
  advice = answer instanceof Error ? null : answer;
  if (advice) drawAdvice(advice, { heroes, add, order: () => [...board.ally, ...board.enemy] });
  else {
    clearAdvice();
    say(answer.message);
  }
  const ranked = Object.keys(advice?.ranking ?? {}).length;
  Object.assign(byId("more"), { hidden: ranked <= TOP, textContent: showAll ? `Show the best ${TOP}` : `Show all ${ranked}` });
  drawGrid();
  drawEntry();
  byId("advice").ariaBusy = false;
}

function refresh(message = "") {
  changes += 1;
  say(message);
  history.replaceState(null, "", query() ? `?${query()}` : location.pathname);
  drawBoard();
  drawGrid();
  drawEntry();
  ask();
}

function change(next, nextTarget = target) {
  earlier.push([board, target]);
  [board, target] = [next, nextTarget];
  if (isFull(target) && !isFull(otherTeam())) target = otherTeam();
  refresh();
}

function undo() {
  if (!earlier.length) return;
  [board, target] = earlier.pop();
  refresh();
}

function reset() {
  if (Object.values(board).flat().length) change(emptyBoard(), "ally");
}

function remove(hero) {
  const group = groupOf(hero);
  change({ ...board, [group]: board[group].filter((id) => id !== hero.id) }, group);
}

function add(hero, group) {
  type("");
  if (group === "pool") {
    const saved = (heroIds) => {
      pool = heroIds;
      refresh();
    };
    call(`api/pool/${hero.id}`, pool.includes(hero.id) ? "DELETE" : "PUT").then(saved, (error) => say(error.message));
  } else if (obstacle(hero, group)) say(obstacle(hero, group));
  else change({ ...board, [group]: [...board[group], hero.id] });
}

function aim(group) {
  target = group;
  drawBoard();
  drawEntry();
}

function type(text) {
  search.value = text;
  matches = matchHeroes(setup.heroes, text);
  // The first free hero, unless the text is exactly a taken one: Enter must not then add some other hero.
  const exact = matches.filter((hero) => hero.spellings.includes(nameKey(text)));
  const free = (exact.length ? exact : matches).findIndex((hero) => target === "pool" || !groupOf(hero));
  cursor = text ? Math.max(free, 0) : -1;
  drawEntry();
}

function drawBoard() {
  const filled = (id, className) => {
    const hero = heroes.get(id);
    return element("button", { className, title: `Remove ${hero.name}`, onclick: () => remove(hero) }, hero.name);
  };
  const vacant = (group, className, text) =>
    element("button", { className, ariaLabel: PROMPTS[group], onclick: () => aim(group) }, text);
  for (const team of ["ally", "enemy"]) {
    const slots = Array.from({ length: TEAM_SIZE }, (_, at) => {
      const next = team === target && at === board[team].length;
      return board[team][at] ? filled(board[team][at], "slot filled") : vacant(team, next ? "slot next" : "slot", next ? "+" : "");
    });
    byId(team).replaceChildren(...slots);
  }
  byId("ban").replaceChildren(...board.ban.map((id) => filled(id, "chip filled")), vacant("ban", "chip", "+"));
  byId("undo").disabled = !earlier.length;
}

function drawEntry() {
  byId("entry").className = target;
  for (const button of byId("targets").children) button.ariaPressed = button.value === target;
  const options = matches.map((hero, at) => {
    const chance = advice?.ranking[hero.id];
    const remark = GROUPS[groupOf(hero)] ?? (chance ? `${percent(chance)} for you` : hero.trained ? "" : "no training games");
    const properties = { id: `match-${at}`, role: "option", ariaSelected: at === cursor, onclick: () => add(hero, target) };
    return element("li", properties, hero.name, element("small", {}, remark));
  });
  if (search.value && !matches.length) options.push(element("li", {}, element("small", {}, "No hero has that name.")));
  byId("matches").replaceChildren(...options);
  Object.assign(search, { placeholder: `${PROMPTS[target]}: necro, qop, wk…`, ariaExpanded: matches.length > 0 });
  search.setAttribute("aria-activedescendant", matches.length ? `match-${cursor}` : "");
  document.querySelectorAll(".pick").forEach((row, at) => row.classList.toggle("chosen", !search.value && at === cursor));
  for (const [hero, tile] of tiles) tile.classList.toggle("faded", Boolean(search.value) && !matches.includes(hero));
}

function drawGrid() {
  const ranking = advice?.ranking ?? {};
  const gains = Object.values(ranking).map((chance) => Math.abs(chance - advice.win_probability));
  for (const [hero, tile] of tiles) {
    const chance = ranking[hero.id];
    const gain = chance ? (chance - advice.win_probability) / Math.max(0.02, ...gains) : 0;
    const state = groupOf(hero) ? `taken ${groupOf(hero)}` : chance ? (gain < 0 ? "down" : "up") : "unranked";
    tile.className = `tile ${state}${pool.includes(hero.id) ? " starred" : ""}`;
    tile.style.setProperty("--heat", groupOf(hero) ? 0 : Math.abs(gain));
    tile.title = `${hero.name}: ${GROUPS[groupOf(hero)] ?? (chance ? percent(chance) : hero.trained ? "not ranked" : "no training games")}`;
  }
}

function buildGrid() {
  for (const [name, code] of Object.entries(setup.attributes)) {
    const column = setup.heroes.filter((hero) => hero.attribute === code).map((hero) => {
      const onclick = () => (groupOf(hero) && target !== "pool" ? remove(hero) : add(hero, target));
      const oncontextmenu = (event) => {
        event.preventDefault();
        add(hero, otherTeam());
      };
      tiles.set(hero, element("button", { onclick, oncontextmenu, tabIndex: -1 }, hero.name));
      return tiles.get(hero);
    });
    byId("grid").append(element("div", {}, element("h2", {}, name), ...column));
  }
  const legend = span("", span("up", "Green"), " raises your chance, ", span("down", "red"), " lowers it.");
  byId("grid").append(element("p", {}, legend, span("keys", " Right-click adds to the other team.")));
}

function onSearchKey(event) {
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -1, ArrowDown: 1 }[event.key];
  const listed = search.value ? matches : (advice?.picks ?? []).map((pick) => heroes.get(pick.hero_id));
  if (event.key === "ArrowLeft" || event.key === "ArrowRight") {
    const targets = Object.keys(PROMPTS);
    aim(targets.at((targets.indexOf(target) + step) % targets.length));
  } else if (step) {
    cursor = Math.min(Math.max(cursor + step, search.value ? 0 : -1), listed.length - 1);
    drawEntry();
    document.querySelector(".chosen")?.scrollIntoView({ block: "nearest" });
  } else if (event.key === "Enter") {
    if (listed[cursor]) add(listed[cursor], !search.value ? "ally" : event.shiftKey ? otherTeam() : target);
  } else if (event.key === "Escape") type("");
  else return;
  event.preventDefault();
}

function onKey(event) {
  const command = event.ctrlKey || event.metaKey;
  const shortcut = command && event.key === "z" ? undo : event.altKey && event.code === "KeyN" ? reset : null;
  if (shortcut) {
    event.preventDefault();
    shortcut();
  } else if (!command && !event.altKey && !event.isComposing) {
    // Typing anywhere goes to the search, except in a field that has its own use for the key.
    const busy = event.target.matches("select, [type=number]") && event.key !== "Escape";
    if (!busy && /^(\S|Arrow\w+|Escape)$/.test(event.key)) search.focus();
    if (document.activeElement === search) onSearchKey(event);
  }
}

for (const [name, values] of [["rank", setup.ranks], ["role", setup.roles], ["attribute", Object.keys(setup.attributes)]]) {
  byId(name).append(...values.map((value) => new Option(titled(value), value)));
}
for (const name of [...OPTIONS, "only_pool"]) {
  byId(name).onchange = () => refresh();
}
for (const select of document.querySelectorAll("select")) {
  // After a choice with the mouse, the next letters typed are a hero's, not another option's.
  select.onpointerdown = () => select.addEventListener("change", () => select.blur(), { once: true });
}
for (const button of byId("targets").children) button.onclick = () => aim(button.value);
byId("min_games").placeholder = setup.min_games;
byId("undo").onclick = undo;
byId("reset").onclick = reset;
byId("more").onclick = () => {
  showAll = !showAll;
  refresh();
};
search.oninput = () => type(search.value);
document.onkeydown = onKey;
buildGrid();
refresh(readAddress());
type(search.value);
