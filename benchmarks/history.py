"""The figures on histories and updates in the manual. No test split is read.

python benchmarks/history.py gains|worth|patch|winners|updates

`gains` needs the snapshots public and vh in the home; `worth`, those of HISTORIES too; `patch`, two-patches;
`winners`, divine and two-patches.
"""

import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from matplotlib.figure import Figure

from dota_draft import api
from dota_draft.advisor.comparison import compare, doubt_about_winners
from dota_draft.data.matches import Matches
from dota_draft.data.simulator import Simulation, simulate
from dota_draft.data.snapshot import open_snapshot, write_snapshot
from dota_draft.draft.dates import patch_starts
from dota_draft.draft.formats import RANKED_ALL_PICK
from dota_draft.draft.heroes import MIN_TABLE_SIZE
from dota_draft.evaluation.overlap import repeated
from dota_draft.models import STARTER_FILE
from dota_draft.models.saved import SavedModel, load_model
from dota_draft.run import Run
from dota_draft.teacher.fitting import fit_posterior
from dota_draft.teacher.history import History, by_patch
from dota_draft.teacher.term_sums import MatchSums
from dota_draft.terminal import note, print_table

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))

from opendota_server import Server, world_of

HISTORIES = ("vh", "ranked2019", "uci", "captains", "divine", "two-patches")
FEW, DAY = 3000, 86_400
FIGURE = Path(__file__).parents[1] / "docs" / "images" / "history.png"


@contextmanager
def scratch_home() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["DOTA_DRAFT_HOME"] = folder
        yield


def losses(logits: torch.Tensor, matches: Matches) -> np.ndarray:
    won = torch.from_numpy(matches.radiant_win).double()
    return F.binary_cross_entropy_with_logits(logits.double(), won, reduction="none").numpy()


def model_losses(model: SavedModel, matches: Matches) -> np.ndarray:
    return losses(model.score(matches.heroes, matches.bracket), matches)


def teacher_losses(training: Matches, histories: list[History], judged: Matches) -> np.ndarray:
    terms = fit_posterior(training, histories, MIN_TABLE_SIZE, co_picks=0.6).terms
    return losses(MatchSums(judged, MIN_TABLE_SIZE).logits(terms), judged)


def with_margin(differences: np.ndarray) -> str:
    return f"{differences.mean():+.5f} ± {1.96 * differences.std() / len(differences) ** 0.5:.5f}"


def undated(matches: Matches) -> Matches:
    """So that their patches are pooled."""
    return replace(matches, start_time=np.zeros_like(matches.start_time))


def misleading(name: str, matches: Matches) -> dict[str, Run]:
    """Models of the same matches with the heroes renamed at random, and with every winner reversed."""
    renamed, heroes = np.arange(MIN_TABLE_SIZE, dtype=np.int16), np.unique(matches.heroes)
    renamed[heroes] = np.random.default_rng(0).permutation(heroes)
    shuffled = np.sort(renamed[matches.heroes].reshape(-1, 5)).reshape(-1, 10)
    changes = {"shuffled": {"heroes": shuffled}, "flipped": {"radiant_win": ~matches.radiant_win}}
    runs = {}
    for kind, columns in changes.items():
        write_snapshot(f"{name}-{kind}", replace(matches, **columns), RANKED_ALL_PICK, {})
        runs[kind] = api.train(recipe="quick", snapshot=f"{name}-{kind}")
    return runs


def gains() -> None:
    public, vh = open_snapshot("public"), open_snapshot("vh")
    with scratch_home():
        for snapshot in (public, vh):
            write_snapshot(snapshot.manifest.name, snapshot.matches, snapshot.manifest.mode, {})
        histories = {
            "vh": api.train(recipe="best", snapshot="vh"),
            **misleading("vh", vh.select([vh.manifest.rows("trainval")])),
        }
        judged, rows = public.split("val"), []
        for count in (FEW, public.manifest.sizes["train"]):
            settings = {
                "recipe": "best",
                "snapshot": "public",
                "train_fraction": count / public.manifest.sizes["train"],
            }
            alone = model_losses(api.train(**settings).model, judged)
            rows.append([f"{count:,}", "none", f"{alone.mean():.5f}", "", ""])
            for name, history in histories.items():
                model = api.train(**settings, history=history).model
                loss, (kept,) = model_losses(model, judged), model.card.retention.values()
                retention = ", ".join(f"{kind} {share:.2f}" for kind, share in kept.items())
                rows.append([f"{count:,}", name, f"{loss.mean():.5f}", with_margin(alone - loss), retention])
    print_table("recipe=best on public: 5v5 on validation", ("Matches", "History", "Loss", "Gain", "Kept"), rows, 2)


def cross_validated(matches: Matches, count: int, histories: list[History], folds: int = 5) -> float:
    """Each fifth is judged in turn, by a teacher of the `count` matches that follow it, wrapping round."""
    rows, total = np.arange(len(matches)), []
    for held in np.array_split(rows, folds):
        training = np.sort(np.roll(rows, -held[-1] - 1)[:count])
        total.append(teacher_losses(matches.take(training), histories, matches.take(held)))
    return float(np.concatenate(total).mean())


def worth() -> None:
    public = open_snapshot("public")
    matches, histories = public.select([public.manifest.rows("trainval")]), {}
    for name in HISTORIES:
        earlier = open_snapshot(name).split("train")
        earlier = earlier.take(np.flatnonzero(~repeated(public.matches, earlier)))
        posterior = fit_posterior(earlier, [], MIN_TABLE_SIZE, co_picks=0.6)
        histories[name] = [History(name, posterior, int(earlier.start_time.max()) or None)]
    histories["all six"] = [history for (history,) in histories.values()]

    counts = [1000, FEW, 6000, 10_000, 20_000, len(matches) * 4 // 5]
    curves = {
        title: np.array([cross_validated(matches, count, chosen) for count in counts])
        for title, chosen in ({"no history": []} | histories).items()
    }
    alone, rows = curves["no history"], []
    for title, curve in curves.items():
        equal = np.exp(np.interp(-curve[1], -alone, np.log(counts)))
        rows.append([title, f"{curve[1]:.5f}", f"{round(equal, -2):,.0f}", f"{alone[-1] - curve[-1]:+.5f}"])
    header = ("History", f"Loss with {FEW:,}", "Matches alone for that loss", f"Gain with {counts[-1]:,}")
    print_table("The teacher on public: 5v5, five folds", header, rows)

    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    axes = figure.subplots()
    for title, curve in sorted(curves.items(), key=lambda item: -item[1][1]):
        style = {"color": "black", "linewidth": 2.2} if title == "no history" else {"linewidth": 1.4}
        axes.plot(counts, curve, marker="o", markersize=3.5, label=title, **style)
    axes.set(xscale="log", xlabel="New matches (public)", ylabel="Held-out log loss at 5v5 (nats)")
    axes.set_xticks(counts, [f"{count:,}" for count in counts])
    axes.minorticks_off()
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right upper", frameon=False, title="History")
    figure.savefig(FIGURE, dpi=130)


def patch() -> None:
    rows, real = [], open_snapshot("two-patches")
    before, after = by_patch(real.select([real.manifest.rows("trainval")]))[-2:]
    matches, old = real.matches, len(before)
    for count in (250, 1000):
        judged = after[count:]
        default = teacher_losses(matches[: old + count], [], judged)
        others = (teacher_losses(part, [], judged) for part in (undated(matches[: old + count]), after[:count]))
        label = f"two-patches, teacher: {old:,} old, {count:,} new, {len(judged):,} judged"
        rows.append([label, f"{default.mean():.5f}", *(with_margin(other - default) for other in others)])

    matches = simulate(Simulation(120_000, patches=2, newest_patch=0.225))
    with scratch_home():
        for name, stored in (("dated", matches), ("pooled", undated(matches))):
            write_snapshot(name, stored, RANKED_ALL_PICK, {})
        judged = open_snapshot("dated").split("val")
        old, new = map(len, by_patch(open_snapshot("dated").split("train")))
        arms = (
            {"snapshot": "dated"},
            {"snapshot": "pooled"},
            {"snapshot": "dated", "train_fraction": new / (old + new)},
        )
        default, *others = (model_losses(api.train(recipe="best", **arm).model, judged) for arm in arms)
    label = f"SIMULATED, recipe=best: {old:,} old, {new:,} new, {len(judged):,} judged"
    rows.append([label, f"{default.mean():.5f}", *(with_margin(other - default) for other in others)])
    print_table("After a patch: 5v5", ("Matches", "Default", "Gain over pooling", "Over the new patch alone"), rows)


def winners(samples: int = 200) -> None:
    starter, random, rows = load_model(STARTER_FILE), np.random.default_rng(0), []
    for name in ("divine", "two-patches"):
        matches = open_snapshot(name).split("trainval")
        for count in (50, 200, 1000, 3000):
            parts = [matches.take(np.sort(random.choice(len(matches), count, replace=False))) for _ in range(samples)]
            row = [name, f"{count:,}"]
            for change in (np.copy, np.logical_not, random.permutation):
                changed = (replace(part, radiant_win=change(part.radiant_win)) for part in parts)
                row.append(f"{np.mean([bool(doubt_about_winners(starter, part)) for part in changed]):.1%}")
            rows.append(row)
    print_table("Refused by update", ("File", "Matches", "As they are", "Reversed", "Shuffled"), rows)


def updates(days: int = 30, a_day: int = 4000, judging: int = 100_000) -> None:
    """The patch comes halfway. The matches after the last day judge."""
    count, first_day = days * a_day + judging, patch_starts()["7.42"] - days // 2 * DAY
    matches = simulate(Simulation(count, patches=2, newest_patch=1 - days // 2 * a_day / count))
    matches = replace(matches, start_time=first_day + np.arange(count) * DAY // a_day)
    world, seconds, switches = world_of(matches), [], 0
    with (
        scratch_home(),
        Server(world, first_day, time.time, per_minute=10**6) as server,
    ):
        for day in range(1, days + 1):
            server.set_now(first_day + day * DAY)
            started = time.process_time()
            report = api.update(base_url=server.url)
            seconds.append(time.process_time() - started)
            switches += report.switched
            note(f"Day {day}, {seconds[-1]:.1f} s\n{report}")
        chained = api.load_run(report.after or report.before).model
        used = chained.card.own.match_ids[1] - int(world["match_id"][0]) + 1
        api.ingest(world[:used], "all")
        at_once = api.train(recipe="best", snapshot="all", refit=True).model
    judged = matches[-judging:]
    scored = compare(at_once, chained, judged)
    rows = [
        ["Updates that switched", f"{switches} of {days}"],
        ["CPU seconds, days 2 to 6", f"{np.mean(seconds[1:6]):.1f}"],
        ["CPU seconds, last five days", f"{np.mean(seconds[-5:]):.1f}"],
        ["Loss minus a single fit's, 5v5", with_margin(model_losses(chained, judged) - model_losses(at_once, judged))],
        ["The same, scored boards", f"{scored.after - scored.before:+.5f} ± {1.96 * scored.standard_error:.5f}"],
    ]
    print_table(f"{days} daily updates on {used:,} SIMULATED matches", ("Measure", "Value"), rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (gains, worth, patch, winners, updates)}
    if len(sys.argv) != 2 or sys.argv[1] not in parts:
        raise SystemExit(__doc__)
    parts[sys.argv[1]]()
