"""Trained models beside outside rivals, on identical boards, with paired intervals. Needs the `bench` extra.

python benchmarks/leaderboard.py SNAPSHOT NAME=RUN [NAME=RUN ...] [--rivals logistic] [--test]

The first run is compared with every other row. Rivals are fitted here on the training split, and choose their own
settings on its newest tenth. Intervals cover match noise only: they compare these models, not their recipes.
"""

import argparse
import time

import numpy as np
import prototypes
import torch
from scipy import sparse, stats

from dota_draft import api
from dota_draft.data.matches import Matches
from dota_draft.data.pairs import count_pairs
from dota_draft.data.snapshot import open_snapshot
from dota_draft.draft.boards import Scorer
from dota_draft.draft.formats import RANKED_ROUNDS
from dota_draft.draft.ranks import BRACKETS
from dota_draft.draft.states import STATES, state_name
from dota_draft.evaluation.forecasts import StateLosses, state_losses
from dota_draft.evaluation.frames import shown
from dota_draft.evaluation.held_out import HeldOut
from dota_draft.evaluation.measurements import pair_diagnostics, replay_score
from dota_draft.evaluation.settings import Diagnostics
from dota_draft.models.saved import load_model
from dota_draft.store.client import open_store
from dota_draft.store.finding import find_model
from dota_draft.terminal import print_table

SHOWN = ("1v0", "1v1", "2v0", "3v2", "4v2", "5v4", "5v5")
HEROES = prototypes.HEROES
WITH_REPLAY = Diagnostics(replay=True)


def signed_heroes(boards: np.ndarray, bracket: np.ndarray) -> sparse.csr_matrix:
    """A column a hero (+1 Radiant, -1 Dire), then a column a rank bracket."""
    columns = np.column_stack([boards, HEROES + bracket.astype(int)])
    values = np.float32([1] * 5 + [-1] * 5 + [1]) * (columns > 0)
    shape = len(boards), HEROES + BRACKETS
    return sparse.csr_matrix((values.ravel(), columns.ravel(), 11 * np.arange(len(boards) + 1)), shape).sorted_indices()


def logistic(train: Matches) -> dict[str, Scorer]:
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import log_loss

    x, won, cut = signed_heroes(train.heroes, train.bracket), train.radiant_win, len(train) * 9 // 10

    def held_loss(strength: float) -> float:
        model = LogisticRegression(C=strength, max_iter=500).fit(x[:cut], won[:cut])
        return log_loss(won[cut:], model.predict_proba(x[cut:]))

    model = LogisticRegression(C=min(np.logspace(-3, 0, 7), key=held_loss), max_iter=500).fit(x, won)
    weights = model.coef_[0].copy()
    weights[:HEROES] -= weights[train.heroes].mean()  # so that a hidden hero counts as an average pick

    def score(boards: torch.Tensor, bracket: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(signed_heroes(boards.numpy(), bracket.numpy()) @ weights + model.intercept_).float()

    return {"L2 logistic": score}


def lightgbm(train: Matches) -> dict[str, Scorer]:
    import lightgbm as lgb

    x, won, cut = signed_heroes(train.heroes, train.bracket), train.radiant_win, len(train) * 9 // 10
    settings = {"objective": "binary", "learning_rate": 0.1, "num_leaves": 31, "min_data_in_leaf": 100}
    settings |= {"feature_fraction": 0.5, "lambda_l2": 50, "verbose": -1, "num_threads": torch.get_num_threads()}
    held, stop = [lgb.Dataset(x[cut:], won[cut:])], [lgb.early_stopping(50, verbose=False)]
    rounds = lgb.train(settings, lgb.Dataset(x[:cut], won[:cut]), 3000, held, callbacks=stop).best_iteration
    model = lgb.train(settings, lgb.Dataset(x, won), rounds)

    def score(boards: torch.Tensor, bracket: torch.Tensor) -> torch.Tensor:
        if not boards.all():  # it saw only complete drafts
            return torch.full((len(boards),), torch.nan)
        return torch.from_numpy(model.predict(signed_heroes(boards.numpy(), bracket.numpy()), raw_score=True)).float()

    return {"LightGBM": score}


def factors(train: Matches) -> dict[str, Scorer]:
    torch.manual_seed(0)
    boards, won = torch.from_numpy(train.heroes).long(), torch.from_numpy(train.radiant_win).float()
    teacher, student = prototypes.teacher_and_student(boards, won)
    return {"prototype teacher": lambda b, _: teacher(b).logit(), "prototype student": lambda b, _: student(b).logit()}


RIVALS = {rival.__name__: rival for rival in (logistic, lightgbm, factors)}


def paired(ours: StateLosses, state: str, sums: list[float]) -> tuple[float, float]:
    """Our loss less theirs, and its standard error."""
    differences = (np.array(ours.block_sums[state]) - sums) / ours.block_sizes
    return float(np.average(differences, weights=ours.block_sizes)), float(stats.sem(differences))


def print_comparisons(name: str, losses: dict[str, StateLosses]) -> None:
    ours, names = losses[name], list(map(state_name, STATES))
    others = {other: theirs.block_sums for other, theirs in losses.items() if other != name}
    others["constant"] = dict.fromkeys(names, ours.block_sums["constant"])
    one, many = stats.t.ppf([0.975, 1 - 0.025 / len(names)], len(ours.block_sizes) - 1)
    rows = []
    for other, sums in others.items():
        gaps = {state: paired(ours, state, sums[state]) for state in names}
        cells = [
            "" if np.isnan(gaps[s][0]) else f"{1e3 * gaps[s][0]:+.2f} ± {1e3 * one * gaps[s][1]:.2f}" for s in SHOWN
        ]
        rows.append([other, *cells, " ".join(s for s, (gap, error) in gaps.items() if gap > many * error) or "none"])
    title = f"{name} less each other model, in thousandths of a nat, with 95% intervals; negative favours {name}"
    print_table(title, ["model", *SHOWN, "worse at (corrected for 36 states)"], rows)
    excess = [ours.quality[state_name(state)] for state in RANKED_ROUNDS.scored]
    worst = max(quality["calibration_error"] - quality["calibration_noise"] for quality in excess)
    print(f"Calibration error of {name} above that of a perfect model, at its worst scored state: {worst:+.4f}")


def gains(advice: dict | None) -> list[str]:
    """One-enemy and replay gains: over the tier list, then over the shrunk pair table."""
    found = (
        [advice["pairs"]["enemy"]["held_out"]["top_five"], advice["replay"]["picks"]["all"]] if advice else [None] * 2
    )
    return [shown(c["rankers"]["model"][key], "+.2f") if c else "" for key in ("gain", "over_shrunk") for c in found]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("snapshot")
    parser.add_argument("runs", nargs="+", metavar="NAME=RUN")
    parser.add_argument("--rivals", nargs="*", choices=RIVALS, default=list(RIVALS))
    parser.add_argument("--test", action="store_true", help="also read the test split, and record that in each run")
    args = parser.parse_args()
    snapshot = open_snapshot(args.snapshot)
    train, models = (
        snapshot.split("train"),
        {n: load_model(find_model(r)) for n, r in (w.split("=") for w in args.runs)},
    )
    seconds = {n: open_store().run(m.card.run_id).metrics["train/seconds"] for n, m in models.items()}
    rivals, pairs = {}, count_pairs(train, HEROES)
    for rival in args.rivals:
        started, fitted = time.perf_counter(), RIVALS[rival](train)
        rivals, seconds = rivals | fitted, seconds | dict.fromkeys(fitted, time.perf_counter() - started)

    for split in ("val", "test") if args.test else ("val",):
        losses, advice = {}, {}
        for name, model in models.items():
            judged = api.evaluate(model.card.run_id, args.snapshot, split, replay=True)
            losses[name], advice[name] = judged.losses, {**judged.advice, "replay": judged.replay}
        context = {"counts": pairs, "radiant_rate": float(train.radiant_win.mean()), "training": train}
        held_out = HeldOut(**vars(snapshot.split(split)), snapshot=snapshot, split=split, **context)
        for name, scorer in rivals.items():
            with np.errstate(invalid="ignore"):
                losses[name] = state_losses(scorer, snapshot.split(split), train.radiant_win.mean(), train.trace_sides)
            advice[name] = None
            if name != "LightGBM":
                replayed = replay_score(WITH_REPLAY).take(scorer, held_out)
                advice[name] = {**pair_diagnostics(WITH_REPLAY).take(scorer, held_out), "replay": replayed}
        means, first = {name: found.means() for name, found in losses.items()}, next(iter(models))
        rows = [
            [n, *(f"{m[s]:.4f}".replace("nan", "") for s in (*SHOWN, "scored")), *gains(advice[n]), f"{seconds[n]:.0f}"]
            for n, m in means.items()
        ]
        header = [
            "model",
            *SHOWN,
            "scored",
            "enemy gain",
            "replay gain",
            "enemy over shrunk",
            "replay over shrunk",
            "s",
        ]
        print_table(f"{snapshot.manifest.label}, {split} split; constant {means[first]['constant']:.4f}", header, rows)
        print_comparisons(first, losses)


if __name__ == "__main__":
    main()
