"""One model's measurements, as frames and in print."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any

import polars as pl

from dota_draft.draft.formats import DraftFormat
from dota_draft.draft.heroes import hero_name
from dota_draft.draft.ranks import MEDALS
from dota_draft.draft.states import TEAM_SIZE, state_name
from dota_draft.evaluation.diagnostics import Coverage, PairDiagnostics, SplitFacts
from dota_draft.evaluation.forecasts import StateLosses
from dota_draft.evaluation.frames import TextTable, frame_of, numbers, texts
from dota_draft.evaluation.picks.answer_key import AnswerKey
from dota_draft.evaluation.picks.decisions import PICKS
from dota_draft.evaluation.picks.pair_scores import PairResult, movers_against
from dota_draft.evaluation.picks.rankers import RANKERS, Comparison
from dota_draft.evaluation.picks.replay import Replay
from dota_draft.evaluation.picks.worth import CONTROLS, Worth, worth_blocks

_SPLITS = {"val": "the validation split", "test": "the test split", "trainval": "all but the test split"}
_ESTIMATE = pl.Struct(numbers("value", "low", "high"))
_LEADS = dict.fromkeys(("gain", "over_hidden", "over_shrunk"), _ESTIMATE)
_LABEL = pl.col("ranker").replace(RANKERS)
RANKER_FORMATS = {"score": ".2f", "partial_spearman": "+.3f", "by_training_rates": ".2f"}
RANKER_HEADINGS = {"partial_spearman": "Partial Spearman"}


def held_out_words(matches: int | None, part: str, snapshot_label: str) -> str:
    """For example `4,711 matches, the validation split of public`. `part` is a split's name, or words of its own."""
    name, _, facts = snapshot_label.rpartition(" (")
    kind = "SIMULATED matches" if "SIMULATED" in facts else "matches"
    counted = kind if matches is None else f"{matches:,} {kind}"
    return f"{counted}, {_SPLITS.get(part, part)} of {name}"


def ranker_frame(comparison: Comparison, spearman: Mapping[str, float | None] | None = None) -> pl.DataFrame:
    """One row per ranker. Each of its leads is a value with an interval."""
    rows = [
        {"ranker": name, **comparison["rankers"][name], "partial_spearman": (spearman or {}).get(name)}
        for name in RANKERS
    ]
    return frame_of(rows, texts("ranker") | numbers("score") | _LEADS | numbers("partial_spearman"))


def _print_states(title: str, value_at: Callable[[str], Any]) -> None:
    heroes = range(TEAM_SIZE + 1)
    rows = [[str(radiant), *(value_at(state_name((radiant, dire))) for dire in heroes)] for radiant in heroes]
    TextTable(title, frame_of(rows, ["Radiant \\ Dire", *map(str, heroes)]), ".4f").print()


def print_losses(losses: StateLosses) -> None:
    means = losses.means()
    title = f"Log loss by visible heroes (lower is better); the constant forecast scores {means['constant']:.4f}"
    _print_states(title, means.get)
    print("Weighted by mask: " + ", ".join(f"{name} {means[name]:.4f}" for name in losses.summary_weights))
    if prefixes := losses.real_prefixes:
        sentence = "On the prefixes of {traces:,} traced drafts: {log_loss:.4f} (constant {constant:.4f})"
        print(sentence.format(**prefixes))
    if worse := losses.worse_than_constant():
        print(f"Clearly worse than the constant at: {' '.join(worse)}")
    columns = texts("state") | numbers("brier", "auc", "accuracy", "calibration_error", "calibration_noise")
    quality = frame_of(({"state": state, **values} for state, values in losses.quality.items()), columns)
    title = "Forecast quality; calibration noise is the error of a perfectly calibrated model on this many matches"
    TextTable(title, quality, ".4f", headings={"auc": "AUC"}).print()


def _split_row(split: str, facts: SplitFacts) -> tuple[str, str, str, int]:
    times = (facts["first_start"], facts["last_start"])
    dates = " to ".join(f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M}" for time in times if time)
    mix = ", ".join(f"{medal} {share:.0%}" for medal, share in zip(MEDALS, facts["rank_mix"], strict=True) if share)
    return split, dates or "not known", mix, facts["matches"]


def _print_pairs(title: str, result: PairResult, in_sample: PairResult | None = None) -> None:
    """`in_sample` adds the score and the gain of the same choices by training win rates."""
    if not result["top_five"]:
        reason = str(result["undefined"]).replace("diagnostics.min_games=", "--min-games ")  # as `evaluate` takes it
        print(f"\n{title}: undefined, because {reason}")
        return
    rankers = ranker_frame(result["top_five"], result["partial_spearman"]).with_columns(_LABEL).drop("over_hidden")
    if in_sample and in_sample["top_five"]:
        trained = ranker_frame(in_sample["top_five"])
        rankers = rankers.with_columns(by_training_rates=trained["score"], its_gain=trained["gain"].struct["value"])
    title = f"{title}: {result['contexts']} contexts, {result['pairs']:,} pairs"
    TextTable(title, rankers, "+.2f", RANKER_FORMATS, RANKER_HEADINGS | {"score": "Top five, %"}).print()


def print_replay(replay: Replay, split: str) -> None:
    if replay["undefined"]:
        print(f"\nReplay score on {split}: undefined, because {replay['undefined']}")
        return
    skipped = f", {replay['skipped']:,} skipped for a hero with no training games" if replay["skipped"] else ""
    title = (
        f"Replay score on {split}, points: {replay['matches']:,} matches replayed "
        f"{DraftFormat.from_dict(replay['draft_format'])}, {replay['traced']:,} with their real pick order"
    )
    overall = ranker_frame(replay["picks"]["all"])
    TextTable(title + skipped, overall.select(_LABEL, "score", "gain", "over_shrunk"), "+.2f").print()
    gains = [ranker_frame(replay["picks"][pick])["gain"].alias(f"pick_{pick}") for pick in PICKS[:-1]]
    by_pick = overall.select("ranker", *gains).remove(ranker="baseline").with_columns(_LABEL)
    TextTable("Replay gain by the team's pick number", by_pick, "+.2f").print()


def print_worth(worth: Worth, split: str) -> None:
    if worth["undefined"]:
        print(f"\nWorth of the first recommendation on {split}: undefined, because {worth['undefined']}")
        return
    rankers = worth["rankers"]
    rows = [
        {"pick": pick, "its_claim": rankers["model"][pick]["claim"]}
        | {name: worth_blocks(results[pick]).estimate for name, results in rankers.items()}
        for pick in PICKS
    ]
    columns = texts("pick") | {"model": _ESTIMATE} | numbers("its_claim") | dict.fromkeys(CONTROLS, _ESTIMATE)
    title = (
        f"Worth of the first recommendation on {split}: points of win chance over the tier list's choice, "
        f"from a pool of {worth['pool']} heroes, judged on {worth['matches']:,} matches"
    )
    TextTable(title, frame_of(rows, columns), "+.2f", headings=RANKERS).print()


def print_answer_key(key: AnswerKey) -> None:
    if key["undefined"]:
        print(f"\nNo answer key: {key['undefined']}")
        return
    _print_states(
        "SIMULATED answer key: the best achievable log loss (and the model's excess over it)",
        lambda state: f"{key['best_log_loss'][state]:.4f} ({key['excess_log_loss'][state]:+.4f})",
    )
    regrets = [pl.Series(f"pick_{pick}", [key["regret"][pick][name] for name in RANKERS]) for pick in PICKS]
    rankers = ranker_frame(key["picks"]["all"]).select(_LABEL, *regrets, true_gain="gain")
    title = "SIMULATED answer key: true regret, in points of win probability lost against the best pick"
    TextTable(title, rankers, formats={"true_gain": "+.2f"}, headings={"pick_all": "All"}).print()


def _print_coverage(coverage: Coverage) -> None:
    traces = f"{coverage['traces']:,} traces pass through {coverage['states']} of the 36 states"
    title = f"State coverage: {traces if coverage['traces'] else 'the snapshot has no traces'}"
    outside = pl.DataFrame([{"mask": name, **mask["outside"]} for name, mask in coverage["masks"].items()])
    TextTable(f"{title}. Per cent of each mask's boards outside these states", outside, ".1f").print()
    print(f"The trace mask comes from {coverage['masks']['trace']['source']}.")


def _print_movers(advice: PairDiagnostics, enemy: int) -> None:
    movers = movers_against(advice["movers"], enemy)
    columns = zip(movers["heroes"], movers["baseline_place"], movers["model_place"], strict=True)
    moves = [(after < before, f"{hero_name(hero)} {before:g} to {after:g}") for hero, before, after in columns]
    promoted, demoted = ([text for rose, text in moves if rose == wanted] for wanted in (True, False))
    print(f"\nMovers against {hero_name(enemy)}, from the baseline's place to the model's")
    print(f"Up: {', '.join(promoted) or 'none'}\nDown: {', '.join(reversed(demoted)) or 'none'}")


def print_diagnostics(advice: PairDiagnostics, enemy: int | None = None) -> None:
    """The movers are those against `enemy`, by default the most picked hero."""
    split, matches = advice["split"], "SIMULATED matches" if advice["simulated"] else "other people's games"
    title = (
        f"Advice diagnostics on {advice['snapshot']}: associations in {matches}, not the effect of following advice.\n"
        "Gains are percentage points over the baseline, with 95% intervals that resample matches."
    )
    splits = [_split_row("training", advice["training"]), _split_row(split, advice["held_out"])]
    TextTable(title, frame_of(splits, ["split", "dates (UTC)", "rank_mix", "matches"])).print()
    if not advice["trained_here"]:
        print("The model's training matches are not in this snapshot, so their results have no intervals.")
    for relation, results in advice["pairs"].items():
        _print_pairs(f"One {relation}, counted on training (in-sample)", results["training"])
        _print_pairs(f"One {relation}, counted on {split}", results["held_out"], results["training_on_held_out_pairs"])
    _print_coverage(advice["coverage"])
    _print_movers(advice, enemy or advice["commonest_enemy"])
