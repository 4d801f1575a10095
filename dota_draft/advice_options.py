"""What a player can ask. `Advisor.advise`, `dota-draft advise` and the page's server all take their options from here.

It is outside `advisor/`, which imports torch, so that `--help` stays quick.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from typing import Annotated, Any, NamedTuple, get_args

from dota_draft.errors import require

Heroes = str | int | Iterable[str | int]  # ids, names, nicknames or prefixes; text may list several, with commas
Name = str | int | None  # a name, or the number that stands for it
_AS_TEXT = {Heroes: list[str], Name: str | None}  # the same types, where all that arrives is text

RANK_HELP = "A medal or a rank tier, such as legend or 54. Immortal counts as Divine. Default: the average over ranks."
MIN_GAMES_HELP = "Leave out heroes with fewer training games, unless they are in your pool. Default: 1% of the matches."
_ALLY_HELP = (
    "A hero on your team: a name, nickname, prefix or id. axe:3 or 'axe mid' also gives its position. "
    "For up to five heroes, repeat the option or use commas."
)
_POSITION_HELP = "Pick for 1 to 5, carry, mid, offlane, support (4 or 5) or any. Default: your team's open positions."


@dataclass(frozen=True)
class AdviceOptions:
    """Each option has its type, its help, and its flags if they are not simply its name."""

    allies: Annotated[Heroes, _ALLY_HELP, "--ally", "-a"] = ()
    enemies: Annotated[Heroes, "A hero on the other team, written as for --ally.", "--enemy", "-e"] = ()
    bans: Annotated[Heroes, "A banned hero. Give any number.", "--ban", "-b"] = ()
    side: Annotated[str | None, "Your side: radiant or dire. Default: the average of both."] = None
    rank: Annotated[Name, RANK_HELP] = None
    position: Annotated[Name, _POSITION_HELP, "--position", "-p"] = None
    role: Annotated[str | None, "Only heroes that the game lists with this role, such as initiator or pusher."] = None
    attribute: Annotated[str | None, "Only strength, agility, intelligence or universal heroes."] = None
    only_pool: Annotated[bool, "Only the heroes in your saved pool: all of them, unless you give --position."] = False
    min_games: Annotated[int | None, MIN_GAMES_HELP] = None
    look_up: Annotated[Heroes, "Also show where this hero stands, even if a filter leaves it out."] = ()
    sort: Annotated[Name, "Sort the picks by how they do with this ally, or against this enemy."] = None
    party: Annotated[bool, "Rank pairs of heroes for you and a partner. The other filters apply to your hero."] = False
    partner_position: Annotated[Name, "Your partner's position. Implies --party."] = None
    partner_pool: Annotated[Heroes, "The heroes that your partner plays. Implies --party."] = ()
    top: Annotated[int, "How many picks to list."] = 10
    replies: Annotated[int, "For how many of the picks to find the enemy's best reply."] = 0

    def __post_init__(self) -> None:
        require("top", self.top, whole=True, at_least=0)
        require("replies", self.replies, whole=True, at_least=0)
        if self.min_games is not None:
            require("min_games", self.min_games, at_least=0)


class OptionForm(NamedTuple):
    """How an option is written on the command line, and in the page's address."""

    name: str  # in Python: enemies
    flags: list[str]  # --enemy, -e
    query_key: str  # enemy
    type: Any
    default: Any
    help: str


def option_forms() -> Iterator[OptionForm]:
    for field in fields(AdviceOptions):
        kind, help_text, *flags = get_args(field.type)
        flags = flags or ["--" + field.name.replace("_", "-")]
        query_key = flags[0].removeprefix("--").replace("-", "_")
        yield OptionForm(field.name, flags, query_key, _AS_TEXT.get(kind, kind), field.default, help_text)
