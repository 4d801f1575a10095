"""Heroes and patches from OpenDota's /constants, which mirrors `dotaconstants`."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from dota_draft.collect.opendota import OpenDota, changed
from dota_draft.draft import dates, heroes
from dota_draft.draft.constants import Rows, added_table, read_rows, shipped_table, write_rows
from dota_draft.errors import UserError
from dota_draft.terminal import note

_LONGEST_NAME = 60


class BadTables(UserError):
    """OpenDota's hero or patch table is missing, or has a new shape."""


@dataclass(frozen=True)
class NewConstants:
    heroes: list[str]
    patches: list[str]


def _name(value: Any) -> str:
    if not (isinstance(value, str) and value.isprintable() and 0 < len(value) <= _LONGEST_NAME):
        raise ValueError(f"{str(value)[:_LONGEST_NAME]!r} is not a name")
    return value


def _hero_row(hero: dict[str, Any]) -> dict[str, Any]:
    if not 0 < int(hero["id"]) <= heroes.MAX_HERO_ID:
        raise ValueError(f"hero id {hero['id']} is out of range")
    attribute, roles = hero.get("primary_attr"), hero.get("roles") or []  # null for a hero that is just out
    return {
        "id": int(hero["id"]),
        "name": _name(hero["localized_name"]),
        "internal_name": _name(hero["name"]).removeprefix("npc_dota_hero_"),
        "attribute": _name(attribute) if attribute else "",
        "roles": [_name(role) for role in roles],
    }


def _patch_row(patch: dict[str, Any]) -> dict[str, Any]:
    return {"name": _name(patch["name"]), "start": int(datetime.fromisoformat(patch["date"]).timestamp())}


def fetch_tables(api: OpenDota) -> dict[str, Rows]:
    """The rows of `heroes.json` and `patches.json`."""
    by_id, patch_list = api.constants("heroes"), api.constants("patch")
    if by_id is None or patch_list is None:
        raise BadTables("The service has no /constants/heroes or /constants/patch. Check --base-url.")
    try:
        return {"heroes": list(map(_hero_row, by_id.values())), "patches": list(map(_patch_row, patch_list))}
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise BadTables(changed("/constants", f"{type(error).__name__}: {error}")) from None


def refresh_constants(api: OpenDota) -> NewConstants:
    """Store in the home the heroes and patches that the shipped tables lack. Returns those not known before."""
    known_heroes, known_patches = heroes.roster(), dates.patch_starts()
    try:
        tables = fetch_tables(api)
    except BadTables as error:  # a hero that the tables lack still trains, under its id
        note(f"{error} The hero and patch tables stay as they are.")
        return NewConstants([], [])
    for table, key in (("heroes", "id"), ("patches", "name")):
        # Keep what is already stored, even if the service lags behind and lacks it.
        rows = {row[key]: row for row in read_rows(added_table(table)) + tables[table]}
        shipped = {row[key] for row in read_rows(shipped_table(table))}
        if added := [row for name, row in rows.items() if name not in shipped]:
            write_rows(added_table(table), added)
    return NewConstants(
        [hero.name for hero in heroes.roster().values() if hero.id not in known_heroes],
        [name for name in dates.patch_starts() if name not in known_patches],
    )
