"""`dota-draft confirm`: a search's winner against the untuned arm, on seeds that the search never saw."""

from collections.abc import Sequence

from dota_draft.data.snapshot import list_snapshots
from dota_draft.errors import UserError
from dota_draft.runs.workers.settings import Workers
from dota_draft.store.lifecycle import require_store
from dota_draft.store.selecting import find_study
from dota_draft.studies.ablation.running import ablate
from dota_draft.studies.loading import read_record
from dota_draft.studies.record import UNTUNED, WINNER, SearchRecord
from dota_draft.words import command, key_of

SEEDS = 5


def _check_same_matches(record: SearchRecord) -> None:
    """Refuse if the snapshot's name now means other matches. The search's label for it contains the original hash."""
    for manifest in list_snapshots():
        if record.snapshots.get(manifest.name, manifest.label) != manifest.label:
            key = "eval_snapshot" if "eval_snapshot" in map(key_of, record.overrides) else "snapshot"
            raise UserError(
                f"'{manifest.name}' now holds other matches, not those that judged the search. "
                f"To confirm the winner on them, add {key}={manifest.name}"
            )


def confirm(name: str, words: Sequence[str], workers: Workers) -> str:
    """Run that ablation, with `words` as for `ablate`, and return its parent run's id."""
    parent = find_study(store := require_store(), name)
    record = read_record(store, parent)
    if not isinstance(record, SearchRecord):
        raise UserError(f"'{name}' is an ablation, and has no winner to confirm. Name a search.")
    if parent.imported_from:
        raise UserError(f"'{name}' was imported, and its settings could name any code. Run the search here first.")
    if not (winner := record.winner):
        raise UserError(f"No trial of '{name}' is complete yet. Repeat: {record.command}")
    if searched := [word for word in words if key_of(word) in map(key_of, winner.params)]:
        raise UserError(f"The search chose {key_of(searched[0])}. Leave out {searched[0]}.")
    if not {"snapshot", "eval_snapshot"} & set(map(key_of, words)):
        _check_same_matches(record)
    shared = dict(word.split("=", 1) for word in record.overrides if "=" in word)
    search_seed = int(shared.pop("seed", 0))
    shared.pop("fold", None)
    study = {
        "name": f"{record.definition.name[:70]}-confirmed",
        "question": f"Does trial {winner.number} of the search {record.definition.name} beat the untuned arm?",
        "first_seed": search_seed + 1,
        "seeds": SEEDS,
        "folds": shared.pop("folds", None),
        "settings": shared,
        "arms": {UNTUNED: {}, WINNER: winner.params},
        "tuned": [WINNER],
        "baseline": UNTUNED,
        "measures": [record.definition.objective],
    }
    removals = [word for word in record.overrides if "=" not in word]  # such as ~key
    return ablate(study, [*removals, *words], workers, command("confirm", [parent.id[:8], *words]))
