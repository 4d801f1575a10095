// A board is { ally, enemy, ban } lists of hero ids, and:
//   said  every [id, position] that the player has given, oldest first. A position is 1 to 5, or "support";
//   told  those of them that hold, by id;
//   pair  the two ids that a party took together.
// Boards are never changed in place, because the browser's history keeps the earlier ones.

export const GROUPS = { ally: "on your team", enemy: "on the enemy team", ban: "banned" };
export const POSITIONS = [1, 2, 3, 4, 5];
export const EMPTY = { ally: [], enemy: [], ban: [], said: [], told: {}, pair: [] };

export const groupOf = (board, id) => Object.keys(GROUPS).find((group) => board[group].includes(id));
export const isTeam = (group) => group === "ally" || group === "enemy";
export const isFull = (board, group) => isTeam(group) && board[group].length === POSITIONS.length;

export function obstacle(board, hero, group) {
  const held = groupOf(board, hero.id);
  if (held) {
    const clash = isTeam(held) && isTeam(group) && held !== group ? " If both teams picked it, add it as a ban." : "";
    return `${hero.name} is already ${GROUPS[held]}.${clash}`;
  }
  return isFull(board, group) ? `There are already five heroes ${GROUPS[group]}. Remove one first.` : "";
}

// With no position given, the hero's is guessed again. If teammates are given the same position, the last one keeps it.
// The other gets it back when that hero moves on, so stepping through the positions erases nothing.
export function withPosition(board, id, position) {
  const said = [...board.said.filter(([other]) => other !== id), ...(position ? [[id, position]] : [])];
  const seat = ([hero, given]) => (given === "support" ? hero : `${groupOf(board, hero)} ${given}`);
  const holders = new Map(said.map((entry) => [seat(entry), entry]));
  return { ...board, said, told: Object.fromEntries(holders.values()) };
}

export const allyAt = (board, position) => board.ally.find((id) => String(board.told[id]) === position);

export function withHero(board, id, group, position) {
  return withPosition({ ...board, [group]: [...board[group], id] }, id, isTeam(group) ? position : undefined);
}

export function withoutHero(board, id) {
  const group = groupOf(board, id);
  return { ...withPosition(board, id), [group]: board[group].filter((other) => other !== id) };
}

export function boardFields(board) {
  const written = (id) => (board.told[id] ? `${id}:${board.told[id]}` : id);
  return Object.fromEntries(Object.keys(GROUPS).map((group) => [group, board[group].map(written).join(",")]));
}

// The board that an address gives, from the server's readings of its fields. What is wrong is added to `problems`.
export function readBoard(readings, heroes, problems) {
  let board = EMPTY;
  for (const group of Object.keys(GROUPS)) {
    for (const { best, position, problem } of readings[group]) {
      const fault = problem || obstacle(board, heroes.get(best[0]), group);
      if (fault) problems.push(fault);
      else board = withHero(board, best[0], group, position);
    }
  }
  return board;
}

// Commas and colons are legal in a query, and keep the address readable.
export function queryOf(fields) {
  const given = Object.entries(fields).filter(([, value]) => value);
  return new URLSearchParams(given).toString().replaceAll("%2C", ",").replaceAll("%3A", ":");
}
