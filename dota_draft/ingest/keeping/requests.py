"""What `--keep NAME=HEADER:TRAIT` asks for, and what a column's name and headers say of it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from dota_draft.data.columns import BANS, FROM_PLAYER, PLAYER, Kind
from dota_draft.data.matches import FIELDS
from dota_draft.errors import UserError, unknown
from dota_draft.ingest.headers import header_key, shown, sideless

KeepOptions = str | Sequence[str] | Mapping[str, str]

AFTER_GAME, BEFORE_GAME = "after-game", "before-game"
TRAITS = (Kind.NUMBER, Kind.CATEGORY, Kind.IDENTITY, AFTER_GAME, BEFORE_GAME)
_ALWAYS_KEPT = (*FIELDS, BANS)
# A training batch uses the first two names, and `by=` has its own meanings for the rest.
_TAKEN = (*_ALWAYS_KEPT, "boards", "target", "rank", "date", "length", "pick")
_PLAYER_HEADERS = ("player", "account_id", "steam_account_id", "player_id", "steam_id")

# These patterns are searched for in a header's words, joined by underscores and without sides and numbers.
_AFTER_GAME = re.compile(
    r"(^|_)(duration|length|end|ended|remaining|seq|time|win|winner|won|victory|lose|lost|loss|result|outcome|score"
    r"|kill|death|assist|kda|blood|hit|lasthit|lh|deny|denie|gold|gpm|xp|xpm|experience|worth|networth|level|damage"
    r"|dmg|healing|stun|item|backpack|ability|tower|barrack|roshan|rune|ward|obs|sen|camp|creep|lane|roaming|fight"
    r"|leaver|abandon|buyback|adv|advantage|lead|comeback|throw|stomp|imp|mvp|award|apm|action)(e?s)?(_|$)"
)
_NAMES_A_PERSON = re.compile(  # `words` cuts steam at team
    r"(^|_)(player|account|s_team|persona|user|nick|alias|handle|gamer|captain|coach|profile|avatar|login"
    r"|email|ip)(_?(account|id|name|tag|url|address|full|medium)s?)*$"
)
_NAMES_A_HEROS_PLAYER = re.compile(r"^((real|full|pro)_?)?(id|name|player|account)s?$")
_IS_A_CODE = re.compile(
    r"(id|region|cluster|server|patch|version|mode|type|status|league|team|role|lane|position|slot|variant|facet)$"
)


@dataclass
class Request:
    """One column to keep."""

    name: str
    header: str  # as the user wrote it; empty if the name is the header
    traits: frozenset[str] = frozenset()
    found_in: dict[str, None] = field(default_factory=dict)  # the headers and keys that have given cells so far
    holds_result: bool = False  # one of them is also the winner's column, or the duration's
    in_long_table: bool = False  # one of them is a long table's, whose rows may repeat their match's value

    @property
    def wanted(self) -> tuple[str, ...]:
        """The headers that may hold it, best first."""
        return _PLAYER_HEADERS if self.name == PLAYER and not self.header else (self.header or self.name,)

    def with_trait(self, trait: str) -> str:
        """The option that a message suggests."""
        return f"--keep {shown('='.join(filter(None, [self.name, self.header])) + ':' + trait)}"

    def _says(self, pattern: re.Pattern[str]) -> bool:
        """Whether the column's name or any of its headers matches, so that renaming a column hides nothing."""
        spellings = ([word for word in sideless(each) if not word.isdecimal()] for each in (self.name, *self.found_in))
        return any(pattern.search("_".join(words)) for words in spellings)

    @property
    def is_after_game(self) -> bool:
        if self.holds_result or AFTER_GAME in self.traits:
            return True
        return BEFORE_GAME not in self.traits and self._says(_AFTER_GAME)

    @property
    def sounds_like_a_code(self) -> bool:
        return self._says(_IS_A_CODE)

    def names_players(self, per_hero: bool) -> bool:
        by_name = self._says(_NAMES_A_PERSON) or (per_hero and self._says(_NAMES_A_HEROS_PLAYER))
        return by_name or Kind.IDENTITY in self.traits


def _request(option: str) -> Request:
    spelled, *traits = (part.strip() for part in option.split(":"))
    for trait in traits:
        if trait not in TRAITS:
            raise unknown("--keep trait", trait, TRAITS)
    name, _, header = (part.strip() for part in spelled.partition("="))
    if not header and not name.isidentifier():  # Party Size becomes party_size
        name, header = re.sub(r"\W+", "_", name.lower()).strip("_"), name
    if not (name.isidentifier() and name.isascii()) or name in _TAKEN:
        raise UserError(f"{shown(name)} cannot name a column. Rename it: --keep {shown(f'extra={header or name}')}")
    return Request(name, header, frozenset(traits))


def read_requests(options: KeepOptions) -> list[Request]:
    """From text such as 'region,player=account_id', a list of such texts, or a mapping of names to headers."""
    if isinstance(options, Mapping):
        options = [f"{name}={header}" for name, header in options.items()]
    listed = dict.fromkeys(map(str.strip, (options if isinstance(options, str) else ",".join(options)).split(",")))
    requests = [_request(option) for option in listed if option and option not in _ALWAYS_KEPT]
    keys = [header_key(request.name) for request in requests]
    for request in requests:
        if keys.count(header_key(request.name)) > 1:
            raise UserError(f"--keep names {request.name} twice. Keep one.")
        if request.name in FROM_PLAYER and PLAYER in keys:
            raise UserError(
                f"{request.name} is worked out from player, so leave it out of --keep. To keep a file's own, "
                f"rename it: --keep {shown(f'listed_{request.name}={request.wanted[0]}')}"
            )
    return requests
