"""The pin, the hero pool and verdicts on models: text files under `data/advisor/`, which may be edited by hand."""

from collections.abc import Iterable
from pathlib import Path

from dota_draft.advisor.entries import find_heroes
from dota_draft.draft.heroes import MAX_HERO_ID, hero_name
from dota_draft.errors import UserError
from dota_draft.home import home, replacing
from dota_draft.models import STARTER, STARTER_FILE
from dota_draft.store.paths import local_model, model_folders


def _path(name: str) -> Path:
    return home() / "data" / "advisor" / f"{name}.txt"


def _read(name: str) -> str:
    return _path(name).read_text(encoding="utf-8-sig", errors="replace").strip() if _path(name).exists() else ""


def _write(name: str, lines: Iterable[str]) -> None:
    with replacing(_path(name)) as scratch:
        scratch.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def pinned_model() -> Path | None:
    if (pinned := _read("pin")) == STARTER:
        return STARTER_FILE
    if not pinned:
        return None
    path = home() / pinned
    return local_model(path.stem) if path.parent in model_folders() else path


def pin_model(path: Path | None) -> None:
    """The starter is stored by name, and a model in the home by its relative path, so that the home can move."""
    if path is None:
        _write("pin", [])
    elif path == STARTER_FILE:
        _write("pin", [STARTER])
    else:
        full = path.resolve()
        _write("pin", [str(full.relative_to(home()) if full.is_relative_to(home()) else full)])


def stored_verdicts() -> dict[str, str]:
    """What comparing models has shown, by subject. A line is a subject, a space and one word."""
    return {subject: verdict for subject, _, verdict in (row.rpartition(" ") for row in _read("verdicts").splitlines())}


def store_verdict(subject: str, verdict: str) -> None:
    _write("verdicts", map(" ".join, (stored_verdicts() | {subject: verdict}).items()))


def saved_pool() -> set[int]:
    try:
        return set(find_heroes(_read("pool").splitlines()))
    except UserError as error:
        raise UserError(f"{_path('pool')}: {error} Mend that file, or run: dota-draft pool --clear") from None


def save_pool(heroes: set[int]) -> None:
    for hero in heroes:
        if not 0 < hero <= MAX_HERO_ID:
            raise UserError(f"No hero has the id {hero}. Give a name instead.")
    _write("pool", sorted(map(hero_name, heroes)))
