"""Arms that differ in which matches they train on, and are judged on the same ones."""

from collections.abc import Collection
from dataclasses import dataclass

from dota_draft.studies.ablation.contrasts import arm_name
from dota_draft.studies.ablation.results import AblationResults
from dota_draft.words import key_of, section_of, value_of

_WINDOW = ("snapshot", "train_fraction", "train_since", "train_until", "train_where")


@dataclass(frozen=True)
class Window:
    label: str
    matches: int
    series: str  # equal for windows with the same end and condition, of which the larger holds the smaller


def line_names(study: AblationResults, arms: Collection[str], along: Collection[str]) -> dict[str, str]:
    """For each arm, a name that it shares with those that differ from it only in the sections `along`."""
    settings = {}
    for name in arms:
        arm = study.arms[name]
        own = arm.levels or {key_of(word): value_of(word) for word in arm.overrides}
        settings[name] = {(key, value) for key, value in own.items() if section_of(key) not in along}
    shared = set.intersection(*settings.values())
    plain = "the other arms" if any(own - shared for own in settings.values()) else "all arms"
    return {name: arm_name(dict(sorted(own - shared))) or plain for name, own in settings.items()}


def training_windows(study: AblationResults) -> dict[str, Window]:
    """By arm, on the snapshot shown and in the study's order. Empty if they all trained on the same matches."""
    runs = {arm: study.first(arm).run for arm in study.arms if arm in study.ranking}
    names = {run.snapshot_hash: run.snapshot for run in runs.values()}  # one name for one snapshot
    if len(set(names.values())) < len(names):  # a reused run may have a name that other matches have since taken
        names = {content_hash: f"{name}-{content_hash[:8]}" for content_hash, name in names.items()}
    settings = {arm: run.settings | {"snapshot": names[run.snapshot_hash]} for arm, run in runs.items()}
    varying = [key for key in _WINDOW if len({each.get(key) for each in settings.values()}) > 1]
    if not varying:
        return {}
    labels = {}
    for arm, own in settings.items():
        labels[arm] = " ".join(f"{key}={own[key]}" for key in varying if own.get(key) is not None) or "no filter"
    if len(set(labels.values())) == len(labels) and not any(study.arms[arm].levels for arm in labels):
        labels = {arm: arm for arm in labels}  # each window has a name of its own
    series = {arm: f"{own['train_until']} {own.get('train_where')}" for arm, own in settings.items()}
    return {arm: Window(label, study.training_matches(arm), series[arm]) for arm, label in labels.items()}


def window_lines(study: AblationResults) -> dict[str, list[str]]:
    """The arms that differ only in their training matches, by the name of the line that joins them."""
    lines: dict[str, list[str]] = {}
    if windows := training_windows(study):
        for arm, line in line_names(study, windows, (*_WINDOW, "simulation")).items():
            lines.setdefault(line, []).append(arm)
    return lines
