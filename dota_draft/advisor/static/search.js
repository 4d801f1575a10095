// The type-ahead's matching. It only orders a visible list, so it may be looser than the command line.

export const nameKey = (text) => text.toLowerCase().replace(/[^\p{L}\p{N}]/gu, "");

function letterPairs(key) {
  return new Set([...key].map((letter, at) => (key[at - 1] ?? " ") + letter));
}

// Lower is better: a name or nickname, the start of the name, of a later word or of a nickname, then a likely typo.
function distance(hero, key) {
  if (hero.spellings.includes(key)) return 0;
  if (hero.beginnings[0].startsWith(key)) return 1;
  if ([...hero.beginnings, ...hero.spellings].some((known) => known.startsWith(key))) return 2;
  const typed = [...letterPairs(key)];
  const known = letterPairs(hero.beginnings[0]);
  const shared = typed.filter((pair) => known.has(pair)).length / typed.length;
  return key.length > 2 && shared >= 0.5 ? 4 - shared : Infinity;
}

export function matchHeroes(heroes, text) {
  const key = nameKey(text);
  if (!key) return [];
  const found = heroes.map((hero) => [distance(hero, key), hero]).sort((a, b) => a[0] - b[0]);
  const limit = found[0][0] < 3 ? 3 : Infinity; // typos are offered only when nothing fits
  return found.filter(([far]) => far < limit).slice(0, 8).map(([, hero]) => hero);
}
