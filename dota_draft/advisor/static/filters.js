// What the player asks for, apart from the board. It lives in the controls and in the address.

import { byId, element, press, titled } from "./dom.js";
import { POSITIONS, readHeroes } from "./draft.js";

const FIELDS = ["side", "rank", "partner_position", "role", "attribute", "min_games"];

export class Filters {
  position = ""; // "" for whichever are open, "1" to "5", or "any"
  partnerPool = [];

  constructor(setup, onChange) {
    const rankLabel = (rank) => (rank === "immortal" ? "Immortal (as Divine)" : titled(rank));
    const options = (values, label) => values.map((value) => new Option(label(value), value));
    byId("rank").append(...options(setup.ranks, rankLabel));
    byId("role").append(...options(setup.roles, titled));
    byId("attribute").append(...options(Object.keys(setup.attributes), titled));
    byId("min_games").placeholder = setup.min_games;
    for (const name of [...FIELDS, "only_pool"]) byId(name).oninput = onChange;

    byId("position").hidden = !setup.positions.length;
    if (!setup.positions.length) return;
    byId("partner_position").append(...options(POSITIONS, (position) => `Partner plays ${position}`));
    const choices = [
      ["", "Open", "Heroes that fit a position that your team has open (Alt+0)"],
      ...POSITIONS.map((position) => [position, position, `${titled(setup.positions[position - 1])} (Alt+${position})`]),
      ["any", "Any", "Every hero, whatever its position"],
    ];
    for (const [value, label, title] of choices) {
      const onclick = () => {
        this.position = String(value);
        onChange();
      };
      byId("position").append(element("button", { value, title, onclick }, label));
    }
  }

  get party() {
    return byId("partner_position").value !== "";
  }

  // The player's position and the partner's. Picking clears them, so undoing a pick must bring them back.
  get seats() {
    return [this.position, byId("partner_position").value];
  }

  set seats([own, partners]) {
    this.position = own;
    byId("partner_position").value = partners;
  }

  // A player who has picked needs no more advice for that position.
  picked(asParty) {
    if (this.position !== "any") this.position = "";
    if (asParty) byId("partner_position").value = "";
  }

  read(fields, heroes, problems) {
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
    this.partnerPool = readHeroes(fields, "partner_pool", heroes, problems).map(([hero]) => hero.id);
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
  draw(board, pool) {
    const fields = { ...this.addressFields(), party: this.party ? "1" : "" };
    const ignored = [];
    const ignore = (name, reason) => {
      fields[name] = "";
      ignored.push(reason);
    };
    const held = board.ally.map((id) => String(board.told[id]));
    if (!/^\d*$/.test(fields.min_games)) ignore("min_games", "Min. games is not a whole number, so the default applies.");
    if (fields.only_pool && !pool.length) ignore("only_pool", "Your pool is empty, so all heroes are shown. Star some first.");
    if (held.includes(fields.position)) ignore("position", `A teammate plays ${this.position}, so the open positions are shown.`);
    if (fields.partner_position === "open") fields.partner_position = "";
    if (fields.partner_position && [...held, fields.position].includes(fields.partner_position)) {
      ignore("partner_position", "Your partner's position is taken, so the open ones are used.");
    }
    if (!this.party) fields.partner_pool = "";
    byId("ignored").textContent = ignored.join(" ");
    press("position", this.position);
    return fields;
  }
}
