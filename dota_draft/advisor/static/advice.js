// Drawing an answer. Text only ever enters the page as text nodes.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const span = (className, ...children) => element("span", { className }, ...children);
export const percent = (rate) => `${(100 * rate).toFixed(1)}%`;
const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 2 });
const signed = (points) => (Math.abs(points) < 0.05 ? "0.0" : (points > 0 ? "+" : "−") + Math.abs(points).toFixed(1));

// Own strength, then the heroes in the order of the board's slots, then whatever they leave unexplained.
function reasonsOf(pick, order, combination) {
  const pairs = order.flatMap((id) => pick.reasons.filter((reason) => reason.hero_id === id));
  return [
    { relation: "own", lead: "own", name: "strength", effect: pick.own_strength, games: pick.games, win_rate: pick.win_rate },
    ...pairs.map((reason) => ({ ...reason, lead: reason.relation === "ally" ? "with" : "vs" })),
    ...(combination ? [{ relation: "own", lead: "in", name: "combination", effect: pick.combination }] : []),
  ];
}

const reasonLabel = (reason) => span(`label ${reason.relation}`, element("small", {}, reason.lead, " "), reason.name);

function reasonCell(reason, scale) {
  const bar = element("i");
  bar.style.width = `${(50 * Math.abs(reason.effect)) / scale}%`;
  const observed = reason.games ? [`${Math.round(100 * reason.win_rate)}%`, span("games", brief.format(reason.games))] : [];
  const tone = `${reason.effect < 0 ? "down" : "up"}${Math.abs(reason.effect) < 0.5 ? " slight" : ""}`;
  const cell = span(
    `reason ${tone}`,
    reasonLabel(reason),
    element("b", {}, signed(reason.effect)),
    span("bar", bar),
    element("small", { className: "observed" }, ...(reason.games === 0 ? ["no games"] : observed)),
  );
  cell.title = `${reason.lead} ${reason.name}: ${signed(reason.effect)} points in the model.`;
  if (reason.games) cell.title += ` Observed: ${percent(reason.win_rate)} won of ${reason.games.toLocaleString("en")}.`;
  return cell;
}

function pickRow(pick, reasons, scale, page) {
  const hero = page.heroes.get(pick.hero_id);
  const moved = pick.movement ? `${pick.movement > 0 ? "▲" : "▼"}${Math.abs(pick.movement)}` : "=";
  const movement = span(`movement ${["down", "", "up"][Math.sign(pick.movement) + 1]}`, moved);
  movement.title = `Number ${pick.tier_place} by plain win rate`;
  const take = element(
    "button",
    { className: "take", title: `Add ${pick.name} to your team`, onclick: () => page.add(hero, "ally") },
    element("b", {}, pick.name),
    element("small", {}, hero.roles.slice(0, 2).join(" · ")),
  );
  const star = element("button", { className: "star", onclick: () => page.add(hero, "pool") }, pick.in_pool ? "★" : "☆");
  Object.assign(star, { ariaLabel: `${pick.name} in your pool`, ariaPressed: pick.in_pool });
  const reply = pick.reply ? [element("b", {}, pick.reply.name), element("small", {}, `leaves ${percent(pick.reply.win_probability)}`)] : [];
  return element(
    "div",
    { className: "pick row" },
    span("place", pick.place),
    span("who", take, star),
    span("win", percent(pick.win_probability)),
    movement,
    span("reasons", ...reasons.map((reason) => reasonCell(reason, scale))),
    span("reply", ...reply),
  );
}

function pickRows(advice, page) {
  if (advice.allies.length === 5) {
    const text = `Your team is full. The model puts this board at ${percent(advice.win_probability)}.`;
    return [element("p", { className: "done" }, text)];
  }
  if (!advice.picks.length) return [];
  const combination = advice.picks.some((pick) => Math.abs(pick.combination) >= 0.05);
  const reasons = advice.picks.map((pick) => reasonsOf(pick, page.order(), combination));
  const scale = Math.max(3, ...reasons.flat().map((reason) => Math.abs(reason.effect))); // one for all bars
  const labels = span("reasons", ...reasons[0].map((reason) => span("reason", reasonLabel(reason))));
  const titles = [span("place"), span("who", "Hero"), span("win", "Win"), span("movement", "vs tier list")];
  const reply = span("reply", advice.picks[0].reply ? "Best reply" : "");
  return [
    element("div", { className: "titles row" }, ...titles, labels, reply),
    ...advice.picks.map((pick, at) => pickRow(pick, reasons[at], scale, page)),
  ];
}

function notes(advice) {
  const named = (why, heroes) => heroes.length && `Not ranked, ${why}: ${heroes.map((hero) => hero.name).join(", ")}.`;
  return [
    advice.notes.join(" "),
    "Bars are the model's percentage points; under each are the observed win rate and games.",
    named(`under ${advice.min_games.toLocaleString("en")} games`, advice.rare),
    named("no training games", advice.untrained),
  ].filter(Boolean);
}

// `page` has `heroes` by id, `order()` of the heroes on the board, and `add(hero, target)`.
export function drawAdvice(advice, page) {
  byId("model").textContent = advice.model.summary.replaceAll(" | ", "  ·  ");
  byId("warnings").replaceChildren(...advice.warnings.map((text) => element("li", {}, text)));
  byId("notes").replaceChildren(...notes(advice).map((text) => element("p", {}, text)));
  byId("chance").textContent = percent(advice.win_probability);
  byId("share").style.width = percent(advice.win_probability);
  byId("picks").replaceChildren(...pickRows(advice, page));
  const bans = advice.best_bans.map((ban) => {
    const title = `Ban ${ban.name}. If the enemy takes it, you stand at ${percent(ban.win_probability)}.`;
    const onclick = () => page.add(page.heroes.get(ban.hero_id), "ban");
    return element("button", { className: "chip", title, onclick }, ban.name, element("small", {}, percent(ban.win_probability)));
  });
  byId("best-bans").replaceChildren(...bans);
}

// No answer is better than one for another board.
export function clearAdvice() {
  byId("chance").textContent = "–";
  for (const id of ["picks", "best-bans"]) byId(id).replaceChildren();
}
