// The two ways to name a hero: the search with its keys, and the grid.

import { choices } from "./answer.js";
import { byId, classes, element, percent, press, say, span, tone } from "./dom.js";
import { GROUPS, groupOf, isTeam } from "./draft.js";
import { readHeroes } from "./server.js";

const PROMPTS = {
  ally: "Add an ally: cm, qop, axe mid…",
  enemy: "Add an enemy: necro, pa, wk…",
  ban: "Add a ban, or a clashed pick",
  pool: "Star or unstar a hero",
  look: "See where a hero stands",
  partner: "Star your partner's heroes",
};
const LISTED = 8;
const search = byId("search");

// A hero's place and chance in words, or why it has none.
function standing(hero, page) {
  if (groupOf(page.board, hero.id)) return GROUPS[groupOf(page.board, hero.id)];
  if (!hero.trained) return "no training games";
  const { ranking = {}, unranked = {} } = page.advice ?? {};
  if (hero.id in unranked) return `${percent(unranked[hero.id])}, filtered out`;
  if (!(hero.id in ranking)) return "";
  const place = 1 + Object.values(ranking).filter((chance) => chance > ranking[hero.id]).length;
  return `${percent(ranking[hero.id])}, number ${place} of ${Object.keys(ranking).length}`;
}

export class Entry {
  tiles = new Map();
  matches = []; // for the last name in the text
  problem = ""; // why there are none
  cursor = -1; // in the matches, or in the picks while nothing is typed
  moved = false; // the player has chosen among the matches with the arrows
  editing = false; // the text has edits that Ctrl+Z should undo, even if they emptied it

  constructor(page) {
    this.page = page;
    search.oninput = (event) => {
      this.type(search.value);
      this.editing = Boolean(search.value) || event.inputType !== "historyUndo";
    };
    for (const button of byId("targets").children) button.onclick = () => page.aim(button.value);
    document.onkeydown = (event) => this.onKey(event);
  }

  async type(text) {
    if (search.value !== text) search.value = text;
    this.editing = this.moved = false;
    search.ariaBusy = Boolean(text);
    const reading = text ? (await readHeroes(text).catch(() => [])).at(-1) : null;
    if (search.value !== text) return; // the player has typed on
    const ids = reading ? [...reading.best, ...reading.others].slice(0, LISTED) : [];
    this.matches = ids.map((id) => this.page.heroes.get(id)).filter(Boolean);
    this.problem = reading?.problem;
    this.cursor = reading ? this.matches.indexOf(this.likeliest(reading, this.page.target)) : -1;
    search.ariaBusy = this.moved = false;
    this.draw();
  }

  // What Enter takes: the first free hero of those that fit best, or the one correction of a misspelling.
  likeliest({ best, others, position }, target) {
    const usable = (id) => !isTeam(target) || position || !groupOf(this.page.board, id);
    const correction = others.length === 1 ? others[0] : null;
    return this.page.heroes.get(best.find(usable) ?? best[0] ?? correction);
  }

  // The box is free at once for the next name. `chosen` is the player's own choice among the matches.
  submit(target, chosen) {
    const text = search.value;
    const done = (readings) => {
      const unread = [];
      for (const reading of readings) {
        const hero = (reading === readings.at(-1) && chosen) || this.likeliest(reading, target);
        if (hero) this.page.add(hero, target, reading.position);
        else unread.push(reading);
      }
      if (unread.length) this.giveBack(unread);
    };
    this.type("");
    this.page.send({ typed: true, label: `“${text}”`, request: () => readHeroes(text), done });
  }

  // Names that could not be read return to the box to be mended, unless the player is typing the next.
  giveBack(readings) {
    for (const reading of readings) say(reading.problem);
    if (!search.value) this.type(readings.map((reading) => reading.text).join(", "));
  }

  draw() {
    const { page, matches, cursor } = this;
    byId("entry").className = page.target;
    press("targets", page.target);
    const options = matches.map((hero, at) => {
      const properties = { id: `match-${at}`, role: "option", ariaSelected: at === cursor, onclick: () => this.submit(page.target, hero) };
      return element("li", properties, hero.name, element("small", {}, standing(hero, page)));
    });
    if (this.problem && !matches.length) options.push(element("li", {}, element("small", {}, this.problem)));
    byId("matches").replaceChildren(...options);
    Object.assign(search, { placeholder: PROMPTS[page.target], ariaExpanded: matches.length > 0 });
    search.setAttribute("aria-activedescendant", matches[cursor] ? `match-${cursor}` : "");
    document.querySelectorAll(".pick").forEach((row, at) => row.classList.toggle("chosen", !search.value && at === cursor));
    this.drawGrid();
  }

  drawGrid() {
    const { advice, board, pool, filters, target } = this.page;
    const ranking = advice?.ranking ?? {};
    const starred = target === "partner" ? filters.partnerPool : pool;
    const largest = Math.max(0.02, ...Object.values(ranking).map((chance) => Math.abs(chance - advice.win_probability)));
    for (const [hero, tile] of this.tiles) {
      const group = groupOf(board, hero.id);
      const gain = hero.id in ranking && !group ? (ranking[hero.id] - advice.win_probability) / largest : null;
      const state = group ? `taken ${group}` : gain === null ? "unranked" : tone(gain);
      const matched = this.matches.some((match) => match.id === hero.id);
      tile.className = classes({ tile: true, [state]: true, starred: starred.includes(hero.id), matched, faded: search.value && !matched });
      tile.style.setProperty("--heat", Math.abs(gain));
      tile.title = [hero.name, standing(hero, this.page)].filter(Boolean).join(": ");
    }
  }

  buildGrid() {
    const { page } = this;
    this.tiles.clear();
    byId("grid").replaceChildren();
    for (const [name, code] of Object.entries(page.setup.attributes)) {
      const column = page.setup.heroes.filter((hero) => hero.attribute === code).map((hero) => {
        const tile = element("button", { className: "tile", tabIndex: -1 }, hero.name);
        tile.onclick = () => {
          this.type("");
          if (groupOf(page.board, hero.id) === page.target) page.remove(hero);
          else page.add(hero, page.target);
        };
        tile.oncontextmenu = (event) => {
          event.preventDefault();
          this.type("");
          page.add(hero, page.otherTeam);
        };
        this.tiles.set(hero, tile);
        return tile;
      });
      byId("grid").append(element("div", {}, element("h2", {}, name), ...column));
    }
    const longest = Math.max(...[...byId("grid").children].map((column) => column.querySelectorAll(".tile").length));
    byId("grid").style.setProperty("--longest", longest); // rows, which share the height
    const legend = span("", span("up", "Green"), " raises your chance, ", span("down", "red"), " lowers it.");
    byId("grid").append(element("p", {}, legend, span("keys", " Right-click: other team.")));
  }

  onSearchKey(event) {
    const { page } = this;
    const listed = search.value ? this.matches : choices(page.advice);
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (event.key === "ArrowLeft" || event.key === "ArrowRight") {
      if (search.value) return; // they move the caret
      const targets = [...byId("targets").children].filter((tab) => !tab.hidden).map((tab) => tab.value);
      page.aim(targets.at((targets.indexOf(page.target) + step) % targets.length));
    } else if (step) {
      this.cursor = Math.min(Math.max(this.cursor + step, search.value ? 0 : -1), listed.length - 1);
      this.moved = true;
      this.draw();
      document.querySelector(".chosen")?.scrollIntoView({ block: "nearest" });
    } else if (event.key === "Enter") {
      const chosen = listed[this.cursor];
      if (search.value) this.submit(event.shiftKey ? page.otherTeam : page.target, this.moved ? chosen : null);
      else if (chosen) page.take(chosen);
    } else if (event.key === "Escape") {
      if (!search.value) page.plainList();
      this.type("");
    } else return;
    event.preventDefault();
  }

  shortcutFor(event) {
    const inText = event.target === byId("min_games") || (event.target === search && this.editing);
    const isZ = /^[a-z]$/i.test(event.key) ? event.key === "z" : event.code === "KeyZ"; // also on a Russian layout
    if ((event.ctrlKey || event.metaKey) && isZ && !inText) return () => this.page.undo();
    if (!event.altKey || event.ctrlKey) return null;
    if (event.code === "KeyN") return () => this.page.reset();
    const digit = event.code.match(/^Digit([0-5])$/);
    return digit && (() => byId("position").children[digit[1]]?.click());
  }

  onKey(event) {
    // An input method keeps its own Enter and arrows. Safari sends that Enter after the composition, as key 229.
    if (event.isComposing || event.keyCode === 229 || byId("about").open) return;
    const shortcut = this.shortcutFor(event);
    if (shortcut) {
      event.preventDefault();
      shortcut();
    } else if (!event.ctrlKey && !event.metaKey && !event.altKey) {
      // Letters always name a hero. A list or a number keeps the other keys, which it has a use for.
      const keys = event.target.matches("select, #min_games") ? /^(\p{L}|Escape)$/u : /^(\S|Arrow\w+|Escape)$/;
      if (keys.test(event.key)) search.focus();
      if (document.activeElement === search) this.onSearchKey(event);
    }
  }
}
