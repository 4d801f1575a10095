// The page's state and every way to change it. The server keeps nothing but the hero pool.
// Each change to the board is an entry in the browser's history, so Back is Undo and a reload loses nothing.

import { drawAbout } from "./about.js";
import { drawAnswer, TOP } from "./answer.js";
import { drawBoard } from "./board.js";
import { byId, ignoreDoubleClicks, press, say } from "./dom.js";
import { allyAt, boardFields, EMPTY, groupOf, isFull, isTeam, obstacle, queryOf, readBoard, withHero, withoutHero, withPosition } from "./draft.js";
import { Entry } from "./entry.js";
import { Filters } from "./filters.js";
import { call, Outbox, readHeroes, RETRY, Silence, untilAnswered } from "./server.js";

const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);
const toggled = (ids, id) => (ids.includes(id) ? ids.filter((other) => other !== id) : [...ids, id]);

class Page {
  board = EMPTY;
  target = "ally"; // the tab: what naming a hero does
  depth = 0; // changes that can be undone
  draft = 0; // counts the drafts, each of which has its own side
  heroes = new Map(); // by id; those of earlier models stay, since the board may hold them
  outbox = new Outbox();
  advice = null;
  trouble = null; // the error in place of the last answer
  guessedPositions = {}; // from the last answer, so that heroes keep their slots while there is none
  sort = null; // these three are hero ids
  lookedUp = null;
  opened = null;
  showAll = false;
  changes = 0;
  question = "";
  asking = false;

  constructor(setup, fields, readings) {
    this.filters = new Filters(setup, (name) => this.onFilter(name));
    this.entry = new Entry(this);
    this.adopt(setup);

    const problems = [];
    this.board = readBoard(readings, this.heroes, problems);
    this.filters.read(fields, readings.partner_pool, problems);
    if (history.state?.draft >= 0) {
      const { target, depth, draft, board } = history.state; // after a reload
      Object.assign(this, { target, depth, draft, board: { ...this.board, pair: board.pair } });
    }
    this.refresh(problems.length ? `Left out of the address: ${problems.slice(0, 3).join(" ")}` : "");
    this.entry.type(byId("search").value);
  }

  adopt(setup) {
    const newHeroes = !same(setup.heroes, this.setup?.heroes);
    Object.assign(this, { setup, pool: setup.pool });
    for (const hero of setup.heroes) this.heroes.set(hero.id, hero);
    if (newHeroes) this.entry.buildGrid();
  }

  get otherTeam() {
    return this.target === "enemy" ? "ally" : "enemy";
  }

  remember(method = "replaceState") {
    const query = queryOf({ ...boardFields(this.board), ...this.filters.addressFields() });
    const state = { board: this.board, target: this.target, depth: this.depth, draft: this.draft, side: byId("side").value };
    history[method](state, "", query ? `?${query}` : location.pathname);
  }

  draw() {
    byId("undo").disabled = this.depth === 0 && !this.outbox.waiting.some((item) => item.typed);
    byId("targets").querySelector(".partner").hidden = !this.filters.party;
    drawBoard(this);
    drawAnswer(this);
    drawAbout(this);
    this.entry.draw();
    drawTrouble(this.trouble, this.outbox.waiting);
  }

  refresh(message = "") {
    if (!isTeam(groupOf(this.board, this.sort))) this.sort = null;
    if (groupOf(this.board, this.lookedUp)) this.lookedUp = null;
    if (this.target === "partner" && !this.filters.party) this.target = "ally";
    this.changes += 1;
    say(message);
    this.remember();
    const list = { top: this.showAll ? this.heroes.size : TOP, replies: TOP, sort: this.sort, look_up: this.lookedUp ?? this.partnersChoices() };
    this.question = queryOf({ ...boardFields(this.board), ...this.filters.draw(this), ...list });
    this.draw();
    this.ask();
  }

  // Once only the partner has yet to pick, their free heroes head the list.
  partnersChoices() {
    const { party, position, partnerPool } = this.filters;
    const onlyPartner = party && allyAt(this.board, position) && this.filters.seatsToFill(this.board).length;
    return onlyPartner ? partnerPool.filter((id) => this.heroes.get(id).trained && !groupOf(this.board, id)).join(",") : "";
  }

  // One request at a time, after any input that waits. An answer that a change has overtaken is dropped, and the
  // question put again.
  async ask() {
    if (this.asking) return;
    this.setAsking(true);
    let asked, answer;
    do {
      try {
        await this.outbox.send();
        asked = this.changes;
        answer = await call(`api/advice?${this.question}`);
        if (!same(answer.model, this.setup.model)) await this.checkSetup();
      } catch (error) {
        answer = error;
      }
    } while (asked < this.changes && !(answer instanceof Silence));
    const before = this.advice;
    [this.advice, this.trouble] = answer instanceof Error ? [null, answer] : [answer, null];
    this.guessedPositions = this.advice?.positions ?? this.guessedPositions;
    if (this.advice || before) this.draw();
    else drawTrouble(this.trouble, this.outbox.waiting); // redrawing at each retry would close an open position label
    this.setAsking(false);
  }

  setAsking(asking) {
    this.asking = byId("advice").ariaBusy = asking;
    document.body.classList.toggle("waiting", asking);
  }

  // An update or a pin may change the model, and another tab, a phone or the command line may change the pool.
  async checkSetup() {
    const asked = this.changes;
    const setup = await call("api/setup");
    if (asked !== this.changes || this.outbox.waiting.length || same(setup, { ...this.setup, pool: this.pool })) return;
    this.adopt(setup);
    this.refresh(byId("message").textContent);
  }

  // This also finds a server that has come back.
  async checkServer() {
    try {
      await this.checkSetup();
      if (this.trouble) this.ask();
    } catch (error) {
      this.trouble = error;
      drawTrouble(error, this.outbox.waiting);
    }
  }

  send(item) {
    this.outbox.waiting.push(item);
    this.refresh();
  }

  onFilter(name) {
    if (name === "partner_position") this.board = { ...this.board, pair: [] }; // a new party has yet to pick
    this.refresh();
  }

  change(board, message = "") {
    this.board = board;
    this.depth += 1;
    this.entry.cursor = -1;
    this.remember("pushState");
    this.refresh(message);
    byId("list").scrollTop = 0;
  }

  undo() {
    if (this.outbox.withdraw()) return this.refresh();
    if (this.depth === 0) return;
    this.depth -= 1; // at once, so that quick presses cannot go back out of the advisor
    history.back();
  }

  restore({ board, target, depth, draft, side }) {
    if (draft !== this.draft) byId("side").value = side;
    Object.assign(this, { board, target, depth, draft });
    this.entry.cursor = -1;
    this.refresh();
  }

  // The filters describe the player, and stay. The side belongs to one draft.
  reset() {
    while (this.outbox.withdraw());
    this.entry.type("");
    if (byId("side").value || Object.values(boardFields(this.board)).some(Boolean)) {
      byId("side").value = "";
      this.draft += 1;
      this.change(EMPTY);
    }
    this.target = "ally";
    this.plainList();
  }

  aim(target) {
    this.target = target;
    this.remember();
    this.draw();
  }

  remove(hero) {
    this.change(withoutHero(this.board, hero.id));
  }

  tell(hero, position) {
    this.change(withPosition(this.board, hero.id, position));
  }

  add(hero, target, position) {
    const held = groupOf(this.board, hero.id);
    if (target === "pool") this.star(hero);
    else if (target === "partner") {
      this.filters.partnerPool = toggled(this.filters.partnerPool, hero.id);
      this.refresh();
    } else if (target === "look") this.lookUp(hero);
    else if (target === "ban" && isTeam(held)) this.change(withHero(withoutHero(this.board, hero.id), hero.id, "ban"));
    else if (held === target && position) this.tell(hero, position);
    else if (obstacle(this.board, hero, target)) say(obstacle(this.board, hero, target));
    else this.place(withHero(this.board, hero.id, target, position ?? (target === "ally" ? this.seatFor(hero) : null)));
  }

  // An ally who plays the position that the player, or the partner, has yet to fill is taken to be their pick.
  seatFor(hero) {
    const seats = this.filters.seatsToFill(this.board).map(Number);
    return hero.positions.find((position) => seats.includes(position));
  }

  // The star shows at once. If the server refuses it, the next `checkSetup` takes it back.
  star(hero) {
    const starred = this.pool.includes(hero.id);
    this.pool = toggled(this.pool, hero.id).sort((a, b) => a - b);
    this.send({
      label: `${starred ? "unstarring" : "starring"} ${hero.name}`,
      request: () => call(`api/pool/${hero.id}`, starred ? "DELETE" : "PUT"),
      done: () => this.refresh(),
    });
  }

  place(board) {
    const fills = isFull(board, this.target) && !isFull(this.board, this.target) && !isFull(board, this.otherTeam);
    this.change(board);
    if (fills) this.aim(this.otherTeam);
  }

  // What taking a suggested hero does under this tab. It never takes a hero off any list.
  effectOfTaking(id) {
    if (this.target === "pool") return this.pool.includes(id) ? "ally" : "pool";
    return this.target === "ban" || (this.target === "look" && id !== this.lookedUp) ? this.target : "ally";
  }

  // A suggestion, or a party's two, which always join the team.
  take(picks) {
    const heroes = picks.map((pick) => this.heroes.get(pick.hero_id));
    const effect = heroes.length > 1 ? "ally" : this.effectOfTaking(heroes[0].id);
    this.entry.type("");
    if (effect !== "ally") return this.add(heroes[0], effect);
    const seats = this.filters.seatsToFill(this.board).map(Number);
    let board = heroes.length > 1 ? { ...this.board, pair: heroes.map((hero) => hero.id) } : this.board;
    for (const [at, hero] of heroes.entries()) {
      if (obstacle(board, hero, "ally")) return say(obstacle(board, hero, "ally"));
      board = withHero(board, hero.id, "ally", seats[at]);
    }
    this.place(board);
    if (!isTeam(this.target)) this.aim("ally");
  }

  lookUp(hero) {
    const problem = hero.trained ? obstacle(this.board, hero, "look") : `${hero.name} has no training games.`;
    if (problem) return say(problem);
    this.lookedUp = this.opened = hero.id === this.lookedUp ? null : hero.id;
    show("advice");
    this.refresh();
    byId("list").scrollTop = 0;
  }

  sortBy(id) {
    this.sort = id === this.sort ? null : id;
    this.refresh();
  }

  plainList() {
    this.sort = this.lookedUp = this.opened = null;
    this.refresh();
  }

  open(id) {
    this.opened = id === this.opened ? null : id;
    this.draw();
  }
}

// A phone shows one of the picks, the grid and the filters under the board.
function show(view) {
  document.body.dataset.view = view;
  press("views", view);
}

// One banner, for as long as the trouble lasts. It names any input that has yet to reach the server.
function drawTrouble(error, waiting = []) {
  const unsent = waiting.length ? ` Waiting to be sent: ${waiting.map((item) => item.label).join(", ")}.` : "";
  byId("trouble").textContent = error ? error.message + unsent : "";
}

async function load() {
  const fields = new URLSearchParams(location.search);
  const readings = {};
  for (const name of ["ally", "enemy", "ban", "partner_pool"]) {
    readings[name] = fields.has(name) ? await readHeroes(fields.getAll(name).join(",")) : [];
  }
  return [await call("api/setup"), fields, readings];
}

const page = new Page(...(await untilAnswered(load, drawTrouble)));
byId("undo").onclick = () => page.undo();
byId("reset").onclick = () => page.reset();
byId("more").onclick = () => {
  page.showAll = !page.showAll;
  page.refresh();
};
byId("show-about").onclick = () => byId("about").showModal();
byId("message").onclick = () => say("");
for (const button of byId("views").children) button.onclick = () => show(button.value);
addEventListener("popstate", (event) => event.state && page.restore(event.state));
addEventListener("focus", () => page.checkServer());
ignoreDoubleClicks(() => page.changes);
setTimeout(async function watch() {
  if (!document.hidden) await page.checkServer();
  setTimeout(watch, RETRY);
}, RETRY);
