"""What a player can ask. `Advisor.advise`, `dota-draft advise` and the page's server all take their options from here.

It is outside `advisor/`, which imports torch, so that `--help` stays quick.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from typing import Annotated, Any, NamedTuple, get_args

from dota_draft.errors import require

Heroes = str | int | Iterable[str | int]  # ids, names, nicknames or prefixes; text may list several, with commas
Name = str | int | None  # a name, or the number that stands for it
_AS_TYPED = {Heroes: list[str], Name: str | None}

RANK_HELP = "A medal, herald to immortal, which is scored as divine. Default: the average."
MIN_GAMES_HELP = "Leave out rarer heroes. Default: 1% of the matches."
_HERO_HELP = "A name, nickname, prefix or id; axe:3 also gives the position. Repeat it, or use commas."
_POSITION_HELP = "1 to 5, carry, mid, offlane, support or any. Default: those that your team has open."


class Help(NamedTuple):
    text: str
    word: str = ""  # what is typed, where that is not the name in Python
    short: str = ""  # a one-letter flag


@dataclass(frozen=True)
class AdviceOptions:
    allies: Annotated[Heroes, Help(_HERO_HELP, word="ally", short="-a")] = ()
    enemies: Annotated[Heroes, Help("Likewise.", word="enemy", short="-e")] = ()
    bans: Annotated[Heroes, Help("Any number of them.", word="ban", short="-b")] = ()
    side: Annotated[str | None, Help("radiant or dire. Default: the average.")] = None
    rank: Annotated[Name, Help(RANK_HELP)] = None
    position: Annotated[Name, Help(_POSITION_HELP, short="-p")] = None
    role: Annotated[str | None, Help("Only this role, such as initiator or pusher.")] = None
    attribute: Annotated[str | None, Help("Only strength, agility, intelligence or universal.")] = None
    only_pool: Annotated[bool, Help("Only the heroes in your saved pool.")] = False
    min_games: Annotated[int | None, Help(MIN_GAMES_HELP)] = None
    look_up: Annotated[Heroes, Help("Also show where this hero stands.")] = ()
    sort: Annotated[Name, Help("Sort by the effect of this ally or enemy.")] = None
    party: Annotated[bool, Help("Rank the best two heroes together.")] = False
    partner_position: Annotated[Name, Help("Your partner's position. Implies --party.")] = None
    partner_pool: Annotated[Heroes, Help("The heroes that your partner plays. Implies --party.")] = ()
    top: Annotated[int, Help("How many picks to list.")] = 10
    replies: Annotated[int, Help("How many of them get the enemy's reply.")] = 0

    def __post_init__(self) -> None:
        require("top", self.top, whole=True, at_least=0)
        require("replies", self.replies, whole=True, at_least=0)
        if self.min_games is not None:
            require("min_games", self.min_games, at_least=0)


class TypedOption(NamedTuple):
    """An option as it is typed on the command line, or in the page's address."""

    name: str  # in Python
    word: str
    type: Any
    default: Any
    help: Help


def typed_options() -> Iterator[TypedOption]:
    for field in fields(AdviceOptions):
        kind, about = get_args(field.type)
        yield TypedOption(field.name, about.word or field.name, _AS_TYPED.get(kind, kind), field.default, about)
