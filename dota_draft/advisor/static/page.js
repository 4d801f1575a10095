// The page's state and every way to change it. The server keeps nothing but the hero pool.
// Each change to the board is an entry in the browser's history, so Back is Undo and a reload loses nothing.

import { drawAnswer, TOP } from "./answer.js";
import { drawBoard } from "./board.js";
import { byId, ignoreDoubleClicks, press } from "./dom.js";
import { boardFields, EMPTY, groupOf, isFull, isTeam, obstacle, queryOf, readBoard, withHero, withoutHero, withPosition } from "./draft.js";
import { Entry } from "./entry.js";
import { Filters } from "./filters.js";
import { call, callUntilAnswered, Refusal, RETRY } from "./server.js";

const say = (text) => (byId("message").textContent = text);
const report = (error) => (byId("trouble").textContent = error?.message ?? "");
const toggled = (ids, id) => (ids.includes(id) ? ids.filter((other) => other !== id) : [...ids, id]);

class Page {
  board = EMPTY;
  target = "ally"; // the tab: what naming a hero does
  depth = 0; // changes that can be undone
  advice = null;
  guessedPositions = {}; // from the last answer, so that heroes keep their slots while there is none
  sort = null; // these three are hero ids
  lookedUp = null;
  opened = null;
  showAll = false;
  changes = 0;
  question = "";
  asking = false;

  constructor(setup) {
    this.setup = setup;
    this.pool = setup.pool;
    this.heroes = new Map(setup.heroes.map((hero) => [hero.id, hero]));
    this.filters = new Filters(setup, () => this.refresh());
    this.entry = new Entry(this);

    const fields = new URLSearchParams(location.search);
    const problems = [];
    this.board = readBoard(fields, setup.heroes, problems);
    this.filters.read(fields, setup.heroes, problems);
    if (history.state) [this.target, this.depth] = [history.state.target, history.state.depth]; // after a reload
    this.refresh(problems.length ? `Left out of the address: ${problems.slice(0, 3).join(" ")}` : "");
    this.entry.type(byId("search").value);
  }

  get otherTeam() {
    return this.target === "enemy" ? "ally" : "enemy";
  }

  remember(method = "replaceState") {
    const query = queryOf({ ...boardFields(this.board), ...this.filters.addressFields() });
    const state = { board: this.board, target: this.target, depth: this.depth, seats: this.filters.seats };
    history[method](state, "", query ? `?${query}` : location.pathname);
  }

  draw() {
    byId("undo").disabled = this.depth === 0;
    byId("targets").querySelector(".partner").hidden = !this.filters.party;
    drawBoard(this);
    drawAnswer(this);
    this.entry.draw();
  }

  refresh(message = "") {
    if (!isTeam(groupOf(this.board, this.sort))) this.sort = null;
    if (groupOf(this.board, this.lookedUp)) this.lookedUp = null;
    if (this.target === "partner" && !this.filters.party) this.target = "ally";
    this.changes += 1;
    say(message);
    this.remember();
    const list = { top: this.showAll ? this.heroes.size : TOP, replies: TOP, sort: this.sort, look_up: this.lookedUp };
    this.question = queryOf({ ...boardFields(this.board), ...this.filters.draw(this.board, this.pool), ...list });
    this.draw();
    this.ask();
  }

  // One request at a time. An answer that a change has overtaken is dropped, and the question put again.
  async ask() {
    if (this.asking) return;
    this.setAsking(true);
    let asked, answer;
    do {
      asked = this.changes;
      answer = await call(`api/advice?${this.question}`).catch((error) => error);
    } while (asked !== this.changes && (!(answer instanceof Error) || answer instanceof Refusal));
    this.advice = answer instanceof Error ? null : answer;
    this.guessedPositions = this.advice?.positions ?? this.guessedPositions;
    report(this.advice ? null : answer);
    this.draw();
    this.setAsking(false);
  }

  setAsking(asking) {
    this.asking = byId("advice").ariaBusy = asking;
    document.body.classList.toggle("waiting", asking);
  }

  // Another tab, a phone or the command line may change the pool. This also finds a server that has come back.
  async checkServer() {
    try {
      const pool = await call("api/pool");
      if (String(pool) !== String(this.pool)) this.setPool(pool);
      else if (!this.advice) this.ask();
      else report(null);
    } catch (error) {
      report(error);
    }
  }

  setPool(pool) {
    this.pool = pool;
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
    if (this.depth === 0) return;
    this.depth -= 1; // at once, so that quick presses cannot go back out of the advisor
    history.back();
  }

  restore({ board, target, depth, seats }) {
    Object.assign(this, { board, target, depth });
    this.filters.seats = seats;
    this.entry.cursor = -1;
    this.refresh();
  }

  reset() {
    if (!Object.values(boardFields(this.board)).some(Boolean)) return;
    this.lookedUp = this.opened = null;
    this.change(EMPTY);
    this.aim("ally");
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
    this.entry.type("");
    this.changes += 1; // the list of matches has closed, whatever else happens
    const held = groupOf(this.board, hero.id);
    if (target === "pool") {
      const method = this.pool.includes(hero.id) ? "DELETE" : "PUT";
      call(`api/pool/${hero.id}`, method).then((pool) => this.setPool(pool), (error) => say(error.message));
    } else if (target === "partner") {
      this.filters.partnerPool = toggled(this.filters.partnerPool, hero.id);
      this.refresh();
    } else if (target === "look") this.lookUp(hero);
    else if (target === "ban" && isTeam(held)) this.change(withHero(withoutHero(this.board, hero.id), hero.id, "ban"));
    else if (held === target && position) this.tell(hero, position);
    else if (obstacle(this.board, hero, target)) say(obstacle(this.board, hero, target));
    else this.place(withHero(this.board, hero.id, target, position));
  }

  place(board) {
    const fills = isFull(board, this.target) && !isFull(this.board, this.target) && !isFull(board, this.otherTeam);
    this.change(board);
    if (fills) this.aim(this.otherTeam);
  }

  // A suggestion, or a party's two. Under either team's tab it joins yours; under any other it goes where the tab says.
  take(picks) {
    const heroes = picks.map((pick) => this.heroes.get(pick.hero_id));
    if (!isTeam(this.target)) return this.add(this.target === "partner" ? heroes.at(-1) : heroes[0], this.target);
    const asked = this.filters.seats.map(Number);
    let board = this.board;
    for (const [at, hero] of heroes.entries()) {
      if (obstacle(board, hero, "ally")) return say(obstacle(board, hero, "ally"));
      board = withHero(board, hero.id, "ally", asked[at]);
    }
    this.filters.picked(heroes.length > 1);
    this.entry.type("");
    this.place(board);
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

const page = new Page(await callUntilAnswered("api/setup", report));
byId("undo").onclick = () => page.undo();
byId("reset").onclick = () => page.reset();
byId("more").onclick = () => {
  page.showAll = !page.showAll;
  page.refresh();
};
byId("message").onclick = () => say("");
for (const button of byId("views").children) button.onclick = () => show(button.value);
addEventListener("popstate", (event) => event.state && page.restore(event.state));
addEventListener("focus", () => page.checkServer());
ignoreDoubleClicks(() => page.changes);
setTimeout(async function watch() {
  if (!document.hidden) await page.checkServer();
  setTimeout(watch, RETRY);
}, RETRY);
