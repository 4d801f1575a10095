// What the player asks for, apart from the board. It lives in the controls and in the address.

import { byId, element, press, redraw, titled } from "./dom.js";
import { allyAt, POSITIONS } from "./draft.js";

const FIELDS = ["side", "rank", "partner_position", "role", "attribute", "min_games"];

// A typed ally may have been taken for the player's own by mistake, and one click says so.
function seatNotice(seat, isOwn, page) {
  const hero = page.heroes.get(allyAt(page.board, seat));
  const deny = element("button", { onclick: () => page.tell(hero, null) }, isOwn ? "Not mine" : "Not theirs");
  return [`${hero.name} is ${isOwn ? "your" : "your partner's"} pick, at ${seat}. `, deny, " "];
}

export class Filters {
  position = ""; // that the player plays, in every draft: "1" to "5", "" for whichever are open, or "any"
  partnerPool = [];

  constructor(setup, onChange) {
    const rankLabel = (rank) => (rank === "immortal" ? "Immortal (as Divine)" : titled(rank));
    const options = (values, label) => values.map((value) => new Option(label(value), value));
    byId("rank").append(...options(setup.ranks, rankLabel));
    byId("role").append(...options(setup.roles, titled));
    byId("attribute").append(...options(Object.keys(setup.attributes), titled));
    for (const name of [...FIELDS, "only_pool"]) byId(name).addEventListener(name === "min_games" ? "input" : "change", () => onChange(name));
    byId("partner_position").append(...options(POSITIONS, (position) => `Partner plays ${position}`));
    const choices = [
      ["", "Open", "Heroes that fit a position that your team has open (Alt+0)"],
      ...POSITIONS.map((position) => [position, position, `Position ${position} (Alt+${position})`]),
      ["any", "Any", "Every hero, whatever its position"],
    ];
    for (const [value, label, title] of choices) {
      const onclick = () => {
        this.position = String(value);
        onChange("position");
      };
      byId("position").append(element("button", { value, title, onclick }, label));
    }
  }

  get party() {
    return byId("partner_position").value !== "";
  }

  // The positions that the player and any partner have chosen, which may be "" or "any".
  get seats() {
    const partners = byId("partner_position").value;
    return this.party ? [this.position, partners === "open" || partners === this.position ? "" : partners] : [this.position];
  }

  // The positions of the players yet to pick. This follows from the board, so Undo never has to touch a filter.
  seatsToFill(board) {
    const paired = board.pair.length && board.pair.every((id) => board.ally.includes(id));
    return paired ? [] : this.seats.filter((seat) => !allyAt(board, seat));
  }

  read(fields, partnerPool, problems) {
    const given = (name) => (fields.get(name) ?? "").toLowerCase();
    const refuse = (name) => problems.push(`Unknown ${name} “${given(name).slice(0, 40)}”.`);
    for (const name of FIELDS) {
      byId(name).value = given(name);
      if (byId(name).value === given(name)) continue;
      byId(name).value = "";
      refuse(name);
    }
    if ([...byId("position").children].some((button) => button.value === given("position"))) this.position = given("position");
    else if (given("position")) refuse("position");
    byId("only_pool").checked = given("only_pool") === "1";
    problems.push(...partnerPool.map((reading) => reading.problem).filter(Boolean));
    this.partnerPool = partnerPool.filter((reading) => !reading.problem).map((reading) => reading.best[0]);
  }

  addressFields() {
    return {
      ...Object.fromEntries(FIELDS.map((name) => [name, byId(name).value.trim()])),
      position: this.position,
      only_pool: byId("only_pool").checked ? "1" : "",
      partner_pool: this.partnerPool.join(","),
    };
  }

  // The fields to send. A filter that cannot apply is left out and named, so that it never costs the whole answer.
  draw(page) {
    const { board, pool, setup } = page;
    const seats = this.seatsToFill(board);
    const fields = { ...this.addressFields(), position: seats[0], partner_position: seats[1], party: seats.length > 1 ? "1" : "" };
    const notices = this.seats.filter((seat) => allyAt(board, seat)).flatMap((seat) => seatNotice(seat, seat === this.position, page));
    const ignore = (name, reason) => {
      fields[name] = "";
      notices.push(reason);
    };
    if (!/^\d*$/.test(fields.min_games)) ignore("min_games", "Min. games is not a whole number, so the default applies. ");
    if (fields.only_pool && !pool.length) ignore("only_pool", "Your pool is empty, so all heroes are shown. Star some first. ");
    if (this.position && this.position === byId("partner_position").value) notices.push("You both chose one position, so your partner gets an open one. ");
    if (!fields.party) fields.partner_pool = "";
    redraw("ignored", notices);
    press("position", this.position);
    byId("position").hidden = !setup.positions.length;
    for (const option of [...byId("partner_position").options].slice(2)) option.hidden = !setup.positions.length;
    byId("min_games").placeholder = setup.min_games;
    return fields;
  }
}
