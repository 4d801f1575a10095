"""The records of a model's measurements, printed."""

from datetime import UTC, datetime

from dota_draft.draft.heroes import hero_name
from dota_draft.draft.ranks import MEDALS
from dota_draft.draft.states import TEAM_SIZE, state_name
from dota_draft.evaluation.coverage import Coverage
from dota_draft.evaluation.diagnostics import AdviceRecord, SplitFacts
from dota_draft.evaluation.forecasts import StateLosses
from dota_draft.evaluation.jackknife import Estimate
from dota_draft.evaluation.picks.answer_key import AnswerKey
from dota_draft.evaluation.picks.pair_scores import PairResult, movers_against
from dota_draft.evaluation.picks.rankers import RANKERS
from dota_draft.evaluation.picks.replay import PICKS, Replay
from dota_draft.terminal import print_table

_UNDEFINED = "undefined"
_SPLITS = {"val": "the validation split", "test": "the test split", "trainval": "all but the test split"}
_PICK_HEADERS = [f"Pick {pick}" for pick in PICKS[:-1]]


def held_out_words(matches: int | None, part: str, snapshot_label: str) -> str:
    """For example `4,711 matches, the validation split of public`. `part` is a split's name, or words of its own."""
    name, _, facts = snapshot_label.rpartition(" (")
    kind = "SIMULATED matches" if "SIMULATED" in facts else "matches"
    counted = kind if matches is None else f"{matches:,} {kind}"
    return f"{counted}, {_SPLITS.get(part, part)} of {name}"


def format_estimate(lead: Estimate) -> str:
    interval = "" if lead["low"] is None else f" [{lead['low']:+.2f}, {lead['high']:+.2f}]"
    return f"{lead['value']:+.2f}{interval}"


def print_losses(losses: StateLosses) -> None:
    means = losses.means()
    rows = [[radiant, *(f"{means[state_name((radiant, dire))]:.4f}" for dire in range(6))] for radiant in range(6)]
    title = f"Log loss by visible heroes (lower is better); the constant forecast scores {means['constant']:.4f}"
    print_table(title, ["Radiant \\ Dire", *map(str, range(6))], rows)
    print("Weighted by mask: " + ", ".join(f"{name} {means[name]:.4f}" for name in losses.summary_weights))
    if prefixes := losses.real_prefixes:
        print(
            "On the prefixes of {traces:,} traced drafts: {log_loss:.4f} (constant {constant:.4f})".format(**prefixes)
        )
    if worse := losses.worse_than_constant():
        print(f"Clearly worse than the constant at: {' '.join(worse)}")
    columns = ("brier", "auc", "accuracy", "calibration_error", "calibration_noise")
    print_table(
        "Forecast quality; calibration noise is the error of a perfectly calibrated model on this many matches",
        ["state", "Brier", "AUC", "accuracy", "calibration error", "noise"],
        [
            [state, *("undefined" if values.get(name) is None else f"{values.get(name):.4f}" for name in columns)]
            for state, values in losses.quality.items()
        ],
    )


def _split_cells(facts: SplitFacts) -> list[str]:
    times = (facts["first_start"], facts["last_start"])
    dates = " to ".join(f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M}" for time in times if time)
    mix = ", ".join(f"{medal} {share:.0%}" for medal, share in zip(MEDALS, facts["rank_mix"], strict=True) if share)
    return [dates or "not known", mix, f"{facts['matches']:,}"]


def _print_pairs(title: str, result: PairResult, in_sample: PairResult | None = None) -> None:
    """`in_sample` adds a column: the gain of the same choices by training win rates."""
    if not result["top_five"]:
        reason = str(result["undefined"]).replace("diagnostics.min_games=", "--min-games ")  # as `evaluate` takes it
        print(f"\n{title}: undefined, because {reason}")
        return
    same_pairs = in_sample and in_sample["top_five"]
    rows = []
    for name, label in RANKERS.items():
        standing, spearman = result["top_five"]["rankers"][name], result["partial_spearman"][name]
        leads = [format_estimate(lead) for lead in (standing["gain"], standing["over_shrunk"])]
        rows.append([label, f"{standing['score']:.2f}", *leads, _UNDEFINED if spearman is None else f"{spearman:+.3f}"])
        if same_pairs:
            trained = same_pairs["rankers"][name]
            rows[-1].append(f"{trained['score']:.2f} ({trained['gain']['value']:+.2f})")
    header = ["Ranker", "Top five, %", "Gain", "Over shrunk", "Partial Spearman"]
    header += ["By training rates"] if same_pairs else []
    print_table(f"{title}: {result['contexts']} contexts, {result['pairs']:,} pairs", header, rows)


def print_replay(replay: Replay, split: str) -> None:
    if replay["undefined"]:
        print(f"\nReplay score on {split}: undefined, because {replay['undefined']}")
        return
    overall = replay["picks"]["all"]["rankers"]
    skipped = f", {replay['skipped']:,} skipped for a hero with no training games" if replay["skipped"] else ""
    print_table(
        f"Replay score on {split}, points: {replay['matches']:,} matches, {replay['traced']:,} in real order{skipped}",
        ["Ranker", "Score", "Gain", "Over shrunk"],
        [
            [label, f"{overall[name]['score']:+.2f}"]
            + [format_estimate(lead) for lead in (overall[name]["gain"], overall[name]["over_shrunk"])]
            for name, label in RANKERS.items()
        ],
    )
    by_pick = [replay["picks"][pick]["rankers"] for pick in PICKS[:-1]]
    rows = [
        [label, *(format_estimate(standings[name]["gain"]) for standings in by_pick)]
        for name, label in RANKERS.items()
        if name != "baseline"
    ]
    print_table("Replay gain by the team's pick number", ["Ranker", *_PICK_HEADERS], rows)


def print_answer_key(key: AnswerKey) -> None:
    if key["undefined"]:
        print(f"\nNo answer key: {key['undefined']}")
        return
    counts, overall = range(TEAM_SIZE + 1), key["picks"]["all"]["rankers"]

    def losses(state: str) -> str:
        return f"{key['best_log_loss'][state]:.4f} ({key['excess_log_loss'][state]:+.4f})"

    print_table(
        "SIMULATED answer key: the best achievable log loss (and the model's excess over it)",
        ["Radiant \\ Dire", *map(str, counts)],
        [[radiant, *(losses(state_name((radiant, dire))) for dire in counts)] for radiant in counts],
    )
    print_table(
        "SIMULATED answer key: true regret, in points of win probability lost against the best pick",
        ["Ranker", *_PICK_HEADERS, "All", "True gain"],
        [
            [label, *(f"{key['regret'][pick][name]:.2f}" for pick in PICKS), format_estimate(overall[name]["gain"])]
            for name, label in RANKERS.items()
        ],
    )


def _print_coverage(coverage: Coverage) -> None:
    traces = f"{coverage['traces']:,} traces pass through {coverage['states']} of the 36 states"
    masks = coverage["masks"]
    print_table(
        f"State coverage: {traces if coverage['traces'] else 'the snapshot has no traces'}. Per cent of a mask outside",
        ["Mask", *masks["trace"]["outside"]],
        [[name, *(f"{share:.1f}" for share in mask["outside"].values())] for name, mask in masks.items()],
    )
    print(f"The trace mask comes from {masks['trace']['source']}.")


def _print_movers(record: AdviceRecord, enemy: int) -> None:
    movers = movers_against(record["movers"], enemy)
    columns = zip(movers["heroes"], movers["baseline_place"], movers["model_place"], strict=True)
    moves = [(after < before, f"{hero_name(hero)} {before:g} to {after:g}") for hero, before, after in columns]
    promoted, demoted = ([text for rose, text in moves if rose == wanted] for wanted in (True, False))
    print(f"\nMovers against {hero_name(enemy)}, from the baseline's place to the model's")
    print(f"Up: {', '.join(promoted) or 'none'}\nDown: {', '.join(reversed(demoted)) or 'none'}")


def print_diagnostics(record: AdviceRecord, enemy: int | None = None) -> None:
    """The movers are those against `enemy`, by default the most picked hero."""
    split, matches = record["split"], "SIMULATED matches" if record["simulated"] else "other people's games"
    print_table(
        f"Advice diagnostics on {record['snapshot']}: associations in {matches}, not the effect of following advice.\n"
        "Gains are percentage points over the baseline, with 95% intervals that resample matches.",
        ["Split", "Dates (UTC)", "Rank mix", "Matches"],
        [["training", *_split_cells(record["training"])], [split, *_split_cells(record["held_out"])]],
        text_columns=3,
    )
    if not record["trained_here"]:
        print("The model's training matches are not in this snapshot, so their results have no intervals.")
    for relation, results in record["pairs"].items():
        _print_pairs(f"One {relation}, counted on training (in-sample)", results["training"])
        _print_pairs(f"One {relation}, counted on {split}", results["held_out"], results["training_on_held_out_pairs"])
    _print_coverage(record["coverage"])
    _print_movers(record, enemy or record["commonest_enemy"])
