// A board is { ally, enemy, ban } lists of hero ids, and `told`, the positions that the player has given by id.
// Boards are never changed in place, because the browser's history keeps the earlier ones.

import { nameKey } from "./search.js";

export const GROUPS = { ally: "on your team", enemy: "on the enemy team", ban: "banned" };
export const POSITIONS = [1, 2, 3, 4, 5];
export const EMPTY = { ally: [], enemy: [], ban: [], told: {} };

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

// With no position the hero's is guessed again. A teammate who was given the same one loses it.
export function withPosition(board, id, position) {
  const team = board[groupOf(board, id)];
  const stays = ([other, held]) => Number(other) !== id && !(held === position && team.includes(Number(other)));
  const told = Object.fromEntries(Object.entries(board.told).filter(stays));
  return { ...board, told: position ? { ...told, [id]: position } : told };
}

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

// "axe:3" and "axe 3" give a position too.
export function splitPosition(text) {
  const [, name, position] = text.match(/^(.+?)[ :]([1-5])$/) ?? [null, text];
  return [name, position && Number(position)];
}

// The heroes, with any positions, that one field of an address lists. What is wrong is added to `problems`.
export function readHeroes(fields, field, heroes, problems) {
  return fields.getAll(field).join(",").split(",").filter(Boolean).flatMap((entry) => {
    const [name, position] = splitPosition(entry);
    const fits = heroes.filter((hero) => hero.spellings.includes(nameKey(name)));
    if (fits.length === 1) return [[fits[0], position]];
    problems.push(`“${entry.slice(0, 40)}” does not name one hero.`);
    return [];
  });
}

export function readBoard(fields, heroes, problems) {
  let board = EMPTY;
  for (const group of Object.keys(GROUPS)) {
    for (const [hero, position] of readHeroes(fields, group, heroes, problems)) {
      if (obstacle(board, hero, group)) problems.push(obstacle(board, hero, group));
      else board = withHero(board, hero.id, group, position);
    }
  }
  return board;
}

// Commas and colons are legal in a query, and keep the address readable.
export function queryOf(fields) {
  const given = Object.entries(fields).filter(([, value]) => value);
  return new URLSearchParams(given).toString().replaceAll("%2C", ",").replaceAll("%3A", ":");
}
