"""What a player asks, checked and put in one canonical form."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from dota_draft.advice_options import AdviceOptions, Heroes, Name
from dota_draft.advisor.entries import find_heroes, find_placed_heroes, find_positions
from dota_draft.draft.heroes import hero_name, roster, shipped_roster
from dota_draft.draft.ranks import read_bracket, read_medal
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.errors import UserError, unknown
from dota_draft.words import listed

SIDES = ("radiant", "dire")
ATTRIBUTES = {"strength": "str", "agility": "agi", "intelligence": "int", "universal": "all"}
ROLES = sorted({role.lower() for hero in shipped_roster().values() for role in hero.roles})


def _choice(kind: str, text: str | None, choices: Collection[str]) -> str | None:
    """One of `choices`, from a unique prefix in any case. None for no choice."""
    key = (text or "").strip().lower()
    if key in ("", "any"):
        return None
    fits = [choice for choice in choices if choice.startswith(key)]
    if len(fits) != 1:
        raise unknown(kind, str(text)[:40], choices)
    return fits[0]


@dataclass(frozen=True)
class Player:
    """What one player is willing to pick."""

    positions: tuple[int, ...]  # empty: whichever are open
    any_position: bool  # a hero need not play an open position
    pool: frozenset[int]  # these heroes are ranked even if they are rare
    only_pool: bool
    role: str | None
    attribute: str | None  # a key of ATTRIBUTES

    def wants(self, hero_id: int) -> bool:
        """Whether the filters let a hero through. One that the roster lacks has no role or attribute."""
        if self.only_pool and hero_id not in self.pool:
            return False
        hero = roster().get(hero_id)
        if not hero:
            return not (self.role or self.attribute)
        has_role = not self.role or self.role.title() in hero.roles
        return has_role and (not self.attribute or ATTRIBUTES[self.attribute] == hero.attribute)


def _read_player(
    position: Name, pool: Iterable[int], only_pool: bool, role: str | None = None, attribute: str | None = None
) -> Player:
    """With `only_pool` and no position, the whole pool is ranked: its owner has said what they can play."""
    text = "" if position is None else str(position).strip().lower()
    return Player(
        positions=() if text in ("", "any") else find_positions(text),
        any_position=text == "any" or (only_pool and not text),
        pool=frozenset(pool),
        only_pool=only_pool,
        role=_choice("role", role, ROLES),
        attribute=_choice("attribute", attribute, ATTRIBUTES),
    )


def _read_players(options: AdviceOptions, pool: Collection[int]) -> list[Player]:
    """`pool` is the asking player's."""
    if options.only_pool and not pool:
        raise UserError("Your hero pool is empty. Add to it on the page, or as in: dota-draft pool axe lina")
    players = [_read_player(options.position, pool, options.only_pool, options.role, options.attribute)]
    partners_pool = find_heroes(options.partner_pool)
    if options.party or options.partner_position or partners_pool:
        players.append(_read_player(options.partner_position, partners_pool, only_pool=bool(partners_pool)))
    return players


@dataclass(frozen=True)
class Question:
    """Heroes are sorted by id, so the order of entry cannot matter."""

    allies: tuple[int, ...]
    enemies: tuple[int, ...]
    bans: tuple[int, ...]
    stated_positions: dict[int, tuple[int, ...]]  # where the player says that some heroes on the board play
    side: str | None
    medal: str | None  # one of `ranks.RANKS`
    bracket: int | None  # that the medal is scored as
    players: list[Player]  # the one who asks, and in a party the partner

    @property
    def taken(self) -> tuple[int, ...]:
        return (*self.allies, *self.enemies, *self.bans)

    def relation(self, hero_id: int) -> str:
        """`ally` or `enemy`, for a hero on the board."""
        return "ally" if hero_id in self.allies else "enemy"

    def pick_of(self, player: Player) -> int | None:
        """The ally that is said to play this player's position."""
        return next((hero for hero in self.allies if self.stated_positions.get(hero) == player.positions), None)

    @property
    def waiting(self) -> list[Player]:
        """Both of a party, unless one of them alone has picked."""
        return [player for player in self.players if self.pick_of(player) is None] or self.players

    @property
    def picking(self) -> list[Player]:
        """Those waiting for whom the team has room."""
        return self.waiting[: TEAM_SIZE - len(self.allies)]


def _read_team(heroes: Heroes) -> tuple[list[int], dict[int, tuple[int, ...]]]:
    """The heroes, and the positions of those written as `axe:3`."""
    placed = find_placed_heroes(heroes)
    return [hero for hero, _ in placed], {hero: positions for hero, positions in placed if positions}


def _check_distinct(groups: dict[str, list[int]]) -> None:
    entered: dict[int, str] = {}
    for group, heroes in groups.items():
        for hero in heroes:
            if hero in entered:
                how = f"twice as {group}" if entered[hero] == group else f"as {entered[hero]} and as {group}"
                raise UserError(f"{hero_name(hero)} is entered {how}. A hero appears once in a draft: remove one.")
            entered[hero] = group


def _check_positions(question: Question) -> None:
    stated = question.stated_positions
    ours, theirs = (
        {hero_name(hero): stated[hero] for hero in team if hero in stated}
        for team in (question.allies, question.enemies)
    )
    for player in question.picking:
        if player.positions:
            ours["your next pick" if player is question.players[0] else "your partner's pick"] = player.positions
    for claims in (ours, theirs):
        for positions in claims.values():
            rivals = [name for name, claimed in claims.items() if set(claimed) <= set(positions)]
            if len(rivals) > len(positions):
                raise UserError(f"The same position is given to {listed(rivals)}. Change one of them.")


def read_question(options: AdviceOptions, pool: Collection[int]) -> Question:
    (ours, our_positions), (theirs, their_positions) = _read_team(options.allies), _read_team(options.enemies)
    banned = find_heroes(options.bans)
    _check_distinct({"an ally": ours, "an enemy": theirs, "a ban": banned})
    for name, team in (("allies", ours), ("enemies", theirs)):
        if len(team) > TEAM_SIZE:
            raise UserError(f"There are {len(team)} {name}, but a team has five heroes. Remove the extra.")
    question = Question(
        allies=tuple(sorted(ours)),
        enemies=tuple(sorted(theirs)),
        bans=tuple(sorted(banned)),
        stated_positions=our_positions | their_positions,
        side=_choice("side", options.side, SIDES),
        medal=read_medal(options.rank),
        bracket=read_bracket(options.rank),
        players=_read_players(options, pool),
    )
    _check_positions(question)
    return question
