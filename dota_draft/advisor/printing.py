"""An answer for the terminal."""

from dota_draft.advisor.answer import Advice, NamedHero, Pick, Threat
from dota_draft.terminal import print_table


def _names(heroes: list[NamedHero]) -> str:
    return ", ".join(hero.name for hero in heroes)


def _threat(threat: Threat) -> str:
    return f"{threat.name} {threat.win_probability:.1%}"


def _reasons(pick: Pick) -> str:
    """One a line: a column for each hero would not fit a terminal."""
    lines = [(pick.own_strength, "own strength", pick.win_rate, pick.games)]
    for reason in sorted(pick.reasons, key=lambda reason: -abs(reason.effect)):
        label = f"{'with' if reason.relation == 'ally' else 'vs'} {reason.name}"
        lines.append((reason.effect, label, reason.win_rate or 0, reason.games))
    shown = [
        f"{points:+z.1f} {label} ({f'{rate:.1%} of {games:,}' if games else 'no games'})"
        for points, label, rate, games in lines
    ]
    shown += [f"{pick.combination:+.1f} in combination"] if round(pick.combination, 1) else []
    return "\n".join(shown + ([f"Best reply: {_threat(pick.reply)}"] if pick.reply else []))


def print_advice(advice: Advice) -> None:
    """Reasons can fill a screen, so a line that repeats the best picks comes after them."""
    print(advice.model.summary)
    board = {"Allies": advice.allies, "Enemies": advice.enemies, "Bans": advice.bans}
    entered = [f"{group}: {_names(heroes)}" for group, heroes in board.items() if heroes] or ["Empty board"]
    print(" | ".join(entered + [choice.title() for choice in (advice.side, advice.rank) if choice]))
    rows = [
        (
            pick.place,
            pick.name + " *" * pick.in_pool,
            f"{pick.win_probability:.1%}",
            f"{pick.movement:+d}" if pick.movement else "=",
            _reasons(pick),
        )
        for pick in advice.picks
    ]
    if rows:
        header = ("#", "Hero", "Win", "Tier", "Points (observed win rate, games)")
        title = f"The board stands at {advice.win_probability:.1%}. Tier: places gained on the plain win-rate list."
        print_table(title + " *: your pool." * any(pick.in_pool for pick in advice.picks), header, rows, len(header))
    print()
    if len(advice.allies) + len(advice.enemies) > 1 and rows:
        print("Best picks: " + ", ".join(f"{pick.name} {pick.win_probability:.1%}" for pick in advice.picks[:5]))
    if advice.best_bans:
        print("Best bans (your chance if the enemy takes it): " + ", ".join(map(_threat, advice.best_bans)))
    for reason, heroes in ((f"under {advice.min_games:,} games", advice.rare), ("no training games", advice.untrained)):
        if heroes:
            print(f"Not ranked, {reason}: {_names(heroes)}")
    print("\n".join([*(f"Warning: {warning}" for warning in advice.warnings), *advice.notes]))
