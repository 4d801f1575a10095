"""The advisor's positions, intervals and length curve, each against matches that it has not seen.

python benchmarks/advice_quality.py positions RUN [--labels positions-2025.csv]
python benchmarks/advice_quality.py length SNAPSHOT
python benchmarks/advice_quality.py intervals [--matches 5000 40000 200000] [--worlds 3]
python benchmarks/advice_quality.py team-fit SNAPSHOT...

RUN is a model that was not refitted. It is judged on its snapshot's validation split. The others train recipe=best.
"""

import argparse
from itertools import permutations

import numpy as np
import torch
from scipy.special import expit

from dota_draft.advisor import Advisor
from dota_draft.api import train
from dota_draft.data.matches import Matches
from dota_draft.data.selection import Selection
from dota_draft.data.simulator import Simulation, World
from dota_draft.data.snapshot import open_snapshot
from dota_draft.draft.formats import RANKED_ROUNDS
from dota_draft.draft.ranks import MEDALS
from dota_draft.evaluation.picks.rankers import score_boards
from dota_draft.models.tables.positions import Positions

FOLDS, LAST_PICKS, SIMULATED_BOARDS, COMPLETIONS = 5, 2000, 60, 1500
FIRST_WORLD = 11  # a seed. Worlds 1 to 3 set STUDENT_ERROR


def fifth_hero_network(matches: Matches, size: int) -> torch.nn.Module:
    """From four teammates to how much likelier than usual each fifth is, in logits. It knows nothing of positions."""
    torch.manual_seed(0)
    teams, steps = torch.from_numpy(matches.heroes.reshape(-1, 5)).long(), 1500
    usual = (teams.flatten().bincount(minlength=size) + 1e-3).log()
    layers = torch.nn.EmbeddingBag(size, 32), torch.nn.Linear(32, 64), torch.nn.GELU(), torch.nn.Linear(64, size)
    network = torch.nn.Sequential(*layers)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.02, total_steps=steps)
    for step in range(steps):
        batch = teams[torch.randint(len(teams), (1024,))].roll(step % 5, 1)
        logits = (network(batch[:, :4]) + usual).scatter(1, batch[:, :4], -1e9)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(logits, batch[:, 4]).backward()
        optimizer.step()
        schedule.step()
    return network.requires_grad_(False)


def positions_of(advisor: Advisor) -> Positions:
    return Positions(advisor.model.position_rates, advisor.model.bracket_games)


def match_labels(advisor: Advisor, path: str) -> None:
    teams = np.loadtxt(path, delimiter=",", skiprows=1, dtype=int)[:, 2:].tolist()
    for rank in ("immortal", None):
        found = [advisor.advise(team, rank=rank).positions for team in teams]
        given = np.array([[seats[hero] for hero in team] for seats, team in zip(found, teams, strict=True)])
        exact, merged = given == [1, 2, 3, 4, 5], given.clip(max=4) == [1, 2, 3, 4, 4]
        margin = 1.96 * exact.mean(1).std() / np.sqrt(len(teams))
        print(f"Labels matched, rank {rank}: {exact.mean():.1%} ± {margin:.1%}; supports merged {merged.mean():.1%}")


def fifth_heroes(advisor: Advisor, held_out: Matches) -> None:
    """Each hero of each team is hidden in turn. The match's other nine are ruled out."""
    positions, hits = positions_of(advisor), []
    for team, lineup in zip(held_out.heroes.reshape(-1, 5).tolist(), held_out.heroes.repeat(2, 0), strict=True):
        for hidden in team:
            others = [hero for hero in team if hero != hidden]
            guesses = np.stack([positions.seat(others, {}, []).vacancy @ positions.rates, advisor.games])
            guesses[:, lineup[lineup != hidden]] = 0
            hits.append((guesses > guesses[:, [hidden]]).sum(1) < 10)
    print("Fifth hero in the top ten: {:.1%} by positions, {:.1%} by popularity".format(*np.mean(hits, 0)))


def last_picks(advisor: Advisor, training: Matches, held_out: Matches) -> None:
    network, rng = fifth_hero_network(training, len(advisor.games)), np.random.default_rng(0)
    positions, rows = positions_of(advisor), {"any": [], None: []}
    for lineup in held_out.heroes[:LAST_PICKS]:
        (*allies, real), enemies = rng.permutation(lineup[:5]).tolist(), rng.permutation(lineup[5:])[:4].tolist()
        free = np.setdiff1d(advisor.trained, allies + enemies)
        by_network = network(torch.tensor([allies]))[0].exp().numpy()
        by_network /= np.average(by_network[free], weights=advisor.games[free])
        by_table = positions.relative_rates(positions.seat(allies, {}, []))
        for position, results in rows.items():
            advice = advisor.advise(allies, enemies, position=position, pool=(), top=0)
            best, chances = list(advice.ranking)[:5], advice.ranking | advice.unranked
            odd = [np.mean(rates[best] < 0.5) for rates in (by_table, by_network)]
            results.append([*odd, real in advice.ranking, chances[best[0]] - chances[real]])
    for position, results in rows.items():
        by_table, by_network, ranked, gain = np.mean(results, 0)
        print(
            f"position={position}: top five at under half their usual rate {by_table:.1%} by the table, "
            f"{by_network:.1%} by a network; real pick ranked {ranked:.0%}; predicted gain {100 * gain:.2f} points"
        )


def judge_positions(arguments: argparse.Namespace) -> None:
    advisor = Advisor.load(arguments.run)
    snapshot = open_snapshot(advisor.model.card.snapshot)
    if arguments.labels:
        match_labels(advisor, arguments.labels)
    fifth_heroes(advisor, snapshot.split("val"))
    last_picks(advisor, snapshot.split("train"), snapshot.split("val"))


def calibration_slope(logits: np.ndarray, won: np.ndarray) -> tuple[float, float]:
    """Of a logistic regression of the outcomes on the forecast, with its 95% margin. Calibrated is 1."""
    features, weights = np.column_stack([np.ones_like(logits), logits]), np.array([0.0, 1.0])
    for _ in range(6):
        chance = expit(features @ weights)
        covariance = np.linalg.inv(features.T * (chance * (1 - chance)) @ features)
        weights += covariance @ features.T @ (won - chance)
    return weights[1], 1.96 * np.sqrt(covariance[1, 1])


def length_forecasts(advisor: Advisor, held_out: Matches, state: tuple[int, int]) -> np.ndarray:
    """(4, n): each match's fifth, the curve's logit there, the model's own logit, and whether Radiant won."""
    teams = np.random.default_rng(0).permuted(held_out.heroes.reshape(-1, 2, 5), axis=2)
    boards = (teams * (np.arange(5) < np.array(state)[:, None])).reshape(-1, 10)
    forecasts = score_boards(advisor.model.score, boards, held_out.bracket)
    fifths = np.searchsorted(advisor.model.game_length.edges, held_out.duration)
    logits = advisor.model.game_length.logits(boards, forecasts)[np.arange(len(boards)), fifths]
    return np.stack([fifths, logits, forecasts, held_out.radiant_win])


def judge_length(arguments: argparse.Namespace) -> None:
    snapshot, folds = open_snapshot(arguments.snapshot), []
    for fold in range(FOLDS):
        run = train(recipe="best", snapshot=arguments.snapshot, folds=FOLDS, fold=fold)
        held_out = snapshot.select([Selection(folds=FOLDS, fold=fold).held_out_rows(snapshot)])
        folds.append((Advisor.load(run.id), held_out))
    for state in ((5, 5), (3, 2)):
        fifths, logits, forecasts, won = np.hstack([length_forecasts(*fold, state) for fold in folds])
        print("{}v{}: fifth, games, Radiant forecast, Radiant won, slope, slope without length".format(*state))
        for fifth in range(5):
            rows = fifths == fifth
            rates = f"{expit(logits[rows]).mean():.1%}  {won[rows].mean():.1%} ± {0.98 / np.sqrt(rows.sum()):.1%}"
            slopes = [calibration_slope(each[rows], won[rows]) for each in (logits, forecasts)]
            print(fifth + 1, rows.sum(), rates, *(f"{slope:.2f} ± {margin:.2f}" for slope, margin in slopes), sep="  ")


def covered_picks(advisor: Advisor, world: World, view: tuple[int, int], rng: np.random.Generator) -> list[bool]:
    """For the first three picks on random boards: whether the interval holds the true chance, over random endings."""
    covered = []
    for lineup in world.complete(np.zeros((SIMULATED_BOARDS, 10), np.int16), rng):
        allies, enemies, bracket = lineup[: view[0]].tolist(), lineup[5 : 5 + view[1]].tolist(), rng.integers(1, 8)
        bans = rng.choice(np.setdiff1d(advisor.trained, lineup), 16, replace=False).tolist()
        advice = advisor.advise(allies, enemies, bans, side="radiant", rank=MEDALS[bracket], position="any", top=3)
        for pick in advice.picks:
            boards = np.zeros((COMPLETIONS, 10), np.int16)
            boards[:, : len(allies) + 1], boards[:, 5 : 5 + len(enemies)] = [*allies, pick.hero_id], enemies
            truth = expit(world.logits(world.complete(boards, rng), np.full(COMPLETIONS, bracket))).mean()
            covered.append(pick.low <= truth <= pick.high)
    return covered


def judge_intervals(arguments: argparse.Namespace) -> None:
    for matches in arguments.matches:
        shares = []
        for seed in range(FIRST_WORLD, FIRST_WORLD + arguments.worlds):
            settings = {"simulation.matches": matches, "simulation.seed": seed}
            advisor = Advisor.load(train(recipe="best", snapshot="simulated", **settings).id)
            world, rng = World(Simulation(matches=matches, seed=seed)), np.random.default_rng(seed)
            views = [state for state in RANKED_ROUNDS.asked if state[0] >= state[1]]
            shares.append([np.mean(covered_picks(advisor, world, view, rng)) for view in views])
        by_pick = " ".join(f"{share:.1%}" for share in np.mean(shares, 0))
        print(f"{matches:,} simulated matches: {np.mean(shares):.1%} covered; by pick number {by_pick}", flush=True)


def fit_difference(positions: Positions, matches: Matches) -> np.ndarray:
    """Radiant's log-likelihood ratio against independent picks, minus Dire's."""
    shares = positions.shares[:, matches.heroes.reshape(-1, 5).T]  # [position, member, team]
    fit = np.log(sum(shares[order, range(5)].prod(0) for order in permutations(range(5))))
    return fit[::2] - fit[1::2]


def judge_team_fit(arguments: argparse.Namespace) -> None:
    for name in arguments.snapshots:
        snapshot, advisor = open_snapshot(name), Advisor.load(train(recipe="best", snapshot=name).id)
        training, held_out = snapshot.split("train"), snapshot.split("val")
        positions, score = positions_of(advisor), advisor.model.score
        fit, chance = fit_difference(positions, training), expit(score_boards(score, training.heroes, training.bracket))
        weight = fit @ (training.radiant_win - chance) / (fit**2 @ (chance * (1 - chance)))
        logits, sign = score_boards(score, held_out.heroes, held_out.bracket), 2 * held_out.radiant_win - 1
        with_fit = logits + weight * fit_difference(positions, held_out)
        gain = np.logaddexp(0, -sign * logits) - np.logaddexp(0, -sign * with_fit)
        margin = 1.96 * gain.std() / np.sqrt(len(gain))
        print(f"{name}: {weight:.3f} logits a unit; 5v5 log loss better by {gain.mean():+.5f} ± {margin:.5f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    checks = parser.add_subparsers(required=True)
    positions, length, intervals, team_fit = map(checks.add_parser, ("positions", "length", "intervals", "team-fit"))
    positions.add_argument("run")
    positions.add_argument("--labels")
    positions.set_defaults(judge=judge_positions)
    length.add_argument("snapshot")
    length.set_defaults(judge=judge_length)
    intervals.add_argument("--matches", type=int, nargs="+", default=[5_000, 40_000, 200_000])
    intervals.add_argument("--worlds", type=int, default=3)
    intervals.set_defaults(judge=judge_intervals)
    team_fit.add_argument("snapshots", nargs="+")
    team_fit.set_defaults(judge=judge_team_fit)
    arguments = parser.parse_args()
    arguments.judge(arguments)


if __name__ == "__main__":
    main()
