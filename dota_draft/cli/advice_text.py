"""Answers for the terminal. The default one fits a screen; `details` adds every reason, and all about the model.

What an answer rests on comes first, so that in a small window it scrolls away before the picks do.
"""

import shutil
import sys
from collections.abc import Iterable, Sequence
from itertools import pairwise

from dota_draft.advisor.answer import Advice, Counters, Duo, LengthCurve, NamedHero, Pairing, Pick, PlacedHero, Review
from dota_draft.draft.nicknames import find_hero
from dota_draft.models.tables.positions import POSITION_NAMES
from dota_draft.terminal import print_table

UNSURE = 0.6  # below this chance, a hero's position is shown with a question mark
LEVEL = "=: may be as good as the best"
MAIN_REASONS, MAIN_PAIRINGS = 2, 8
PICK_COLUMNS, REPLY_COLUMNS, REASON_COLUMNS = 46, 24, 25  # the usual widths of a row's parts


def _names(heroes: Iterable[NamedHero]) -> str:
    return ", ".join(hero.name for hero in heroes)


def _either(positions: Sequence[int]) -> str:
    if len(positions) == 1:
        return f"{positions[0]} ({POSITION_NAMES[positions[0] - 1]})"
    return f"{', '.join(map(str, positions[:-1]))} or {positions[-1]}"


def _interval(scored: Advice | Pick | Duo) -> str:
    return "" if scored.low is None or scored.high is None else f"{100 * scored.low:.0f}-{scored.high:.0%}"


def _observed(win_rate: float | None, games: int) -> str:
    return f"{win_rate:.1%} of {games:,}" if games else "no games"


def _table(title: str, header: Sequence[str], rows: Sequence[Sequence[str | list[str]]]) -> None:
    """Columns with nothing in them are left out."""
    kept = [column for column in range(len(header)) if any(row[column] for row in rows)]
    cells = [[row[column] for column in kept] for row in rows]
    print_table(title, [header[column] for column in kept], cells, text_columns=len(kept))


def _team(advice: Advice, heroes: list[NamedHero]) -> str:
    if not advice.positions or not heroes:
        return _names(heroes) or "none yet"
    seated = []
    for hero in sorted(heroes, key=lambda hero: advice.positions[hero.hero_id]):
        doubt = "?" if advice.position_certainty[hero.hero_id] < UNSURE else ""
        seated.append(f"{hero.name} {advice.positions[hero.hero_id]}{doubt}")
    return ", ".join(seated)


def _print_board(advice: Advice, details: bool) -> None:
    ours = [f"Allies:  {_team(advice, advice.allies)}"]
    if advice.allies and advice.open_positions:
        ours.append(f"Open: {', '.join(map(str, advice.open_positions))}")
    theirs = [f"Enemies: {_team(advice, advice.enemies)}"]
    if advice.bans:
        theirs.append(f"Bans: {_names(advice.bans) if details or len(advice.bans) <= 3 else len(advice.bans)}")
    ours += [choice.title() for choice in (advice.side, advice.rank) if choice]
    print(" | ".join(ours), " | ".join(theirs), sep="\n")


def _reasons_that_fit(with_replies: bool) -> int:
    """As many as leave each pick on one line."""
    columns = shutil.get_terminal_size().columns if sys.stdout.isatty() else 240
    room = columns - PICK_COLUMNS - (REPLY_COLUMNS if with_replies else 0)
    return max(0, min(room // REASON_COLUMNS, MAIN_REASONS))


def _reasons(pick: Pick, details: bool, sorted_by: int | None, count: int) -> str | list[str]:
    """The largest first, after the one that the list is sorted by."""
    # Both are keyed by the hero that a reason is about. The pick's own id stands for its own strength.
    effects = {pick.hero_id: pick.own_strength} | {reason.hero_id: reason.effect for reason in pick.reasons}
    labels = {pick.hero_id: f"own strength ({_observed(pick.win_rate, pick.games)})" if details else "own"}
    for reason in pick.reasons:
        label = f"{'with' if reason.relation == 'ally' else 'vs'} {reason.name}"
        labels[reason.hero_id] = f"{label} ({_observed(reason.win_rate, reason.games)})" if details else label
    in_order = sorted(effects, key=lambda hero: (hero != sorted_by, -abs(effects[hero])))
    lines = [f"{effects[hero]:+z.1f} {labels[hero]}" for hero in in_order]
    if not details:
        return ", ".join(lines[:count])
    return [*lines, f"{pick.combination:+.1f} in combination"] if round(pick.combination, 1) else lines


def _reply(pick: Pick, details: bool) -> str:
    """Without `details`, only where the pick changes it."""
    if not pick.reply or not (details or pick.reply.is_new):
        return ""
    reply = f"{pick.reply.name} ({pick.reply.likelihood:.0%})"
    return f"{reply} leaves {pick.reply.win_probability:.0%}" if details else reply


def _pick_row(advice: Advice, pick: Pick, details: bool, sorted_by: int | None) -> list[str | list[str]]:
    place = f"{pick.place} =" if pick.level else str(pick.place)
    name = f"{pick.name} (from history)" if pick.from_history else pick.name
    return [
        place if pick.hero_id in advice.ranking else f"({pick.place})",
        f"{name} *" if pick.in_pool else name,
        str(pick.position or ""),
        f"{pick.win_probability:.0%}",
        _interval(pick),
        f"{pick.movement:+d}" if details else "",
        _reasons(pick, details, sorted_by, _reasons_that_fit(any(_reply(each, details) for each in advice.picks))),
        _reply(pick, details),
    ]


def _standing(advice: Advice) -> str:
    return f"The board stands at {advice.win_probability:.0%}."


def _print_picks(advice: Advice, details: bool, sorted_by: int | None) -> None:
    listed = {pick.hero_id for pick in advice.picks}
    picks = advice.picks + [pick for pick in advice.looked_up if pick.hero_id not in listed]
    title = [_standing(advice)]
    if 0 < len(advice.ranked_positions) < len(POSITION_NAMES):
        title.append(f"Picks for position {_either(advice.ranked_positions)}.")
    if advice.level_picks:
        others = len(advice.ranking) - 1
        count = "all the others" if advice.level_picks == others else f"{advice.level_picks} of the other {others}"
        title.append(f"{LEVEL} ({count}).")
    if any(pick.hero_id not in advice.ranking for pick in picks):
        title.append("( ): left out by a filter.")
    if any(pick.in_pool for pick in picks):
        title.append("*: your pool.")
    why = "Points (observed win rate, games)" if details else "Why, in points"
    header = ("#", "Hero", "Pos", "Win", "95%", "Tier", why, "Reply (how likely)")
    _table(" ".join(title), header, [_pick_row(advice, pick, details, sorted_by) for pick in picks])


def _placed(hero: PlacedHero) -> str:
    return f"{hero.name} {hero.position}{'?' if hero.unusual else ''}" if hero.position else hero.name


def _print_duos(advice: Advice) -> None:
    rows = []
    for place, duo in enumerate(advice.duos, 1):
        heroes = [f"{place} =" if duo.level else str(place), _placed(duo.yours), _placed(duo.partners)]
        rows.append([*heroes, f"{duo.win_probability:.0%}", _interval(duo), f"{duo.synergy:+z.1f}"])
    title = f"{_standing(advice)} The best two together."
    if any(duo.level for duo in advice.duos):
        title += f" {LEVEL}."
    _table(title, ("#", "You", "Partner", "Win", "95%", "Synergy"), rows)


def _pairing(pairing: Pairing) -> str:
    word = "vs" if pairing.relation == "matchup" else "with"
    whose = " (enemy)" if pairing.relation == "enemies" else ""
    return f"{pairing.effect:+z.1f} {pairing.first.name} {word} {pairing.second.name}{whose}"


def _print_review(advice: Advice, review: Review, details: bool) -> None:
    heroes = [f"{hero.effect:+z.1f} {hero.name} ({hero.relation})" for hero in review.heroes]
    pairings = [_pairing(pairing) for pairing in (review.pairings if details else review.pairings[:MAIN_PAIRINGS])]
    interval = _interval(advice)
    title = f"{review.verdict} Your chance is likely {interval}." if interval else review.verdict
    header = ("Each hero, in points for you", "The matchups and partnerships that matter most")
    _table(title, header, [[heroes, pairings]])


def _by_length(curve: LengthCurve) -> str:
    edges = [f"{minutes:.0f}" for minutes in curve.minutes]
    spans = [f"<{edges[0]}", *(f"{start}-{end}" for start, end in pairwise(edges)), f"{edges[-1]}+"]
    fifths = (f"{span}: {chance:.0%}" for span, chance in zip(spans, curve.win_probabilities, strict=True))
    return f"Such teams won, by minutes played: {', '.join(fifths)}"


def _print_unranked(advice: Advice) -> None:
    groups = {f"under {advice.min_games:,} games": advice.rare, "no training games": advice.untrained}
    if parts := [f"{_names(heroes)} ({reason})" for reason, heroes in groups.items() if heroes]:
        print(f"Not ranked: {'; '.join(parts)}.")


def _print_basis(answer: Advice | Counters, details: bool) -> None:
    print(answer.basis)
    print("\n".join([answer.model.summary, *answer.notes]) if details else answer.caveat)
    for warning in answer.warnings:
        if warning not in answer.basis:
            print(f"Warning: {warning}")


def print_advice(advice: Advice, details: bool, sort: str | None) -> None:
    _print_basis(advice, details)
    if details:
        print(advice.evidence)
        _print_unranked(advice)
    print()
    _print_board(advice, details)
    if advice.review:
        _print_review(advice, advice.review, details)
    if advice.duos:
        _print_duos(advice)
    if advice.looked_up or (advice.picks and (details or not advice.duos)):
        _print_picks(advice, details, find_hero(sort) if sort else None)
    print()
    if advice.best_bans:
        threats = advice.best_bans if details else advice.best_bans[:3]
        listed = ", ".join(f"{hero.name} ({hero.likelihood:.0%}) {hero.win_probability:.0%}" for hero in threats)
        print(f"Threats (how likely) and what they leave you: {listed}")
    if advice.by_length and (advice.allies or advice.enemies):
        print(_by_length(advice.by_length))


def print_counters(counters: Counters, top: int, details: bool) -> None:
    name = counters.hero.name
    groups = {
        f"Best against {name}": counters.against[:top],
        f"Worst against {name}": counters.against[::-1][:top],
        f"Best with {name}": counters.partners[:top],
        f"Worst with {name}": counters.partners[::-1][:top],
    }
    rows = []
    for label, listed in groups.items():
        for at, matchup in enumerate(listed):
            interval = "" if matchup.low is None else f"{matchup.low:+z.1f} to {matchup.high:+z.1f}"
            observed = _observed(matchup.win_rate, matchup.games)
            rows.append(["" if at else label, matchup.name, f"{matchup.effect:+z.1f}", interval, observed])
    _print_basis(counters, details)
    if rows:
        title = "Points for the listed hero's team, apart from both heroes' own strengths."
        _table(title, ("", "Hero", "Points", "95%", "Observed"), rows)
    else:
        print(f"No other hero has {counters.min_games:,} games. Lower --min-games.")
