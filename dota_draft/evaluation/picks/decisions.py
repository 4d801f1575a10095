"""The decisions in finished drafts: what each player saw, and which heroes they could take."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch

from dota_draft.data.columns import BAN_HERO, BAN_PICKS_BEFORE, BANS
from dota_draft.data.matches import Matches, lineup_hash
from dota_draft.draft.boards import Scorer
from dota_draft.draft.formats import RANKED_ROUNDS, DraftFormat, enemies_seen, fits_rounds
from dota_draft.draft.orders import draw_pick_numbers
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.evaluation.picks.rankers import score_boards

PICKS = (*(str(number + 1) for number in range(TEAM_SIZE)), "all")
BY_PICK = "pick"  # the `by=` value that splits a measure by pick number


@dataclass(frozen=True)
class Decisions:
    """One pick number in n matches: Radiant's n decisions, then Dire's."""

    boards: np.ndarray  # (2n, 10): what the player saw. The last slot of the player's team is always empty
    brackets: np.ndarray  # (2n,)
    picked: np.ndarray  # (2n,)
    others: np.ndarray  # (2n, 10): the finished draft's other nine heroes, with the same slot empty
    banned: np.ndarray  # (2n, any): the heroes banned so far, padded with 0

    @property
    def sides(self) -> np.ndarray:
        return np.repeat([0, 1], len(self.boards) // 2)

    @property
    def unavailable(self) -> np.ndarray:
        """(2n, any): the heroes that may not be offered in place of the actual pick, padded with 0."""
        return np.hstack([self.others, self.banned])

    def score(self, rankers: Mapping[str, Scorer], candidates: np.ndarray) -> np.ndarray:
        """(rankers, 2n, k): the logit of the picking team's win with each of `candidates` (2n, k) inserted."""
        boards = np.repeat(self.boards[:, None], candidates.shape[1], 1)
        boards[np.arange(len(boards)), :, TEAM_SIZE * (self.sides + 1) - 1] = candidates
        boards, brackets = boards.reshape(-1, 2 * TEAM_SIZE), self.brackets.repeat(candidates.shape[1])
        # Early picks repeat the same few boards. Scoring each once also makes a hero tie exactly with itself.
        _, distinct, copies = np.unique(lineup_hash(boards) + brackets, return_index=True, return_inverse=True)
        logits = np.stack([score_boards(ranker, boards[distinct], brackets[distinct]) for ranker in rankers.values()])
        return logits[:, copies].reshape(-1, *candidates.shape) * (1 - 2 * self.sides)[:, None]


@dataclass(frozen=True)
class Drafts:
    """n matches as they were drafted."""

    orders: np.ndarray  # (n, 2, 5): each team's heroes in the order picked
    brackets: np.ndarray  # (n,)
    enemies_seen: np.ndarray  # (n, 2, 5): how many each team sees before each of its picks
    bans: np.ndarray  # (n, any): heroes, padded with 0
    picks_before_bans: np.ndarray  # shaped as `bans`: the picks made before each ban. 0 if it holds from the start

    def __getitem__(self, rows: slice | np.ndarray) -> "Drafts":
        return Drafts(**{name: values[rows] for name, values in vars(self).items()})

    def decisions(self, pick: int) -> Decisions:
        """Both teams' decisions at their pick number `pick`, from 0."""
        orders, enemies = self.orders, self.enemies_seen[:, :, pick].T  # enemies: [who picks, match]
        seen = np.full((2, len(orders), 2), pick)  # [who picks, match, whose heroes]
        others = np.stack([orders, orders])
        for side in (0, 1):
            seen[side, :, 1 - side] = enemies[side]
            others[side, :, side, pick] = orders[:, side, -1]
            others[side, :, side, -1] = 0
        return Decisions(
            boards=(orders * (np.arange(TEAM_SIZE) < seen[..., None])).reshape(-1, 2 * TEAM_SIZE),
            brackets=np.tile(self.brackets, 2),
            picked=orders[:, :, pick].T.ravel(),
            others=others.reshape(-1, 2 * TEAM_SIZE),
            banned=np.concatenate(self.bans * (self.picks_before_bans <= pick + enemies[..., None])),
        )


def pick_orders(matches: Matches, random: np.random.Generator, eagerness: np.ndarray | None = None) -> np.ndarray:
    """(n, 2, 5): each team's heroes in the order picked: the real one where there is a trace.

    Elsewhere it is drawn as `mask=order` draws it, from each hero's `eagerness`. Without it, any order is as likely.
    """
    turns = random.random((len(matches), 2 * TEAM_SIZE))
    if eagerness is not None:
        turns = draw_pick_numbers(torch.from_numpy(eagerness[matches.heroes]), torch.from_numpy(turns)).numpy()
    turns[matches.trace_rows] = matches.trace_slots.argsort(1)
    teams = (len(matches), 2, TEAM_SIZE)
    return np.take_along_axis(matches.heroes.reshape(teams), turns.reshape(teams).argsort(2), 2)


def drafts_of(
    matches: Matches,
    random: np.random.Generator,
    eagerness: np.ndarray | None = None,
    draft_format: DraftFormat = RANKED_ROUNDS,
) -> Drafts:
    """The matches as drafts. In turns, a picker sees every earlier pick and ban.

    In rounds, a picker sees all the bans, but no enemy pick of the same round. A match with no trace follows one of the
    format's orders, drawn at random. An untimed ban holds from the start.
    """
    count, orders = len(matches), pick_orders(matches, random, eagerness)
    stored = matches.columns[BANS].values if BANS in matches.columns else np.zeros((count, 0, 3), np.int16)
    bans, picks_before = stored[..., BAN_HERO], stored[..., BAN_PICKS_BEFORE]
    picks_before = np.where(picks_before < 2 * TEAM_SIZE, picks_before, 0)  # one of unknown timing is stored as last
    was_played = (bans[:, :, None] == matches.heroes[:, None]).any(2)  # then the ban did not take effect

    drawn = random.integers(len(draft_format.orders), size=count) if draft_format.turns else np.zeros(count, int)
    sides, in_turns = draft_format.orders[drawn], np.full(count, bool(draft_format.turns))
    sides[matches.trace_rows] = matches.trace_sides
    if draft_format.assumed:  # only captains break the rounds, or ban between picks
        is_between = (bans > 0) & (picks_before > 0)
        in_turns[matches.trace_rows] = ~fits_rounds(matches.trace_sides) | is_between[matches.trace_rows].any(1)
    return Drafts(
        orders=orders,
        brackets=matches.bracket,
        enemies_seen=enemies_seen(sides, in_turns),
        bans=bans * ~was_played,
        picks_before_bans=picks_before * in_turns[:, None],
    )


def has_only(matches: Matches, heroes: np.ndarray) -> np.ndarray:
    """(n,): whether all ten of a match's heroes are among `heroes`."""
    return np.isin(np.arange(matches.table_size()), heroes)[matches.heroes].all(1)
