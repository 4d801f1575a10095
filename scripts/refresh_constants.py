"""Rewrite the hero and patch tables from the npm package `dotaconstants` (MIT, The OpenDota Project)."""

import json
import subprocess
import tarfile
import tempfile
from datetime import datetime
from pathlib import Path

TABLES = Path(__file__).parents[1] / "dota_draft" / "draft"


def write(name: str, rows: list[dict]) -> None:
    (TABLES / name).write_text("[\n" + ",\n".join(map(json.dumps, rows)) + "\n]\n")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["npm", "pack", "--silent", "dotaconstants"], cwd=folder, check=True)
        with tarfile.open(next(Path(folder).glob("*.tgz"))) as package:
            heroes = json.load(package.extractfile("package/build/heroes.json"))
            patches = json.load(package.extractfile("package/build/patch.json"))
    write(
        "heroes.json",
        [
            {
                "id": hero["id"],
                "name": hero["localized_name"],
                "internal_name": hero["name"].removeprefix("npc_dota_hero_"),
                "attribute": hero["primary_attr"] or "",
                "roles": hero["roles"] or [],
            }
            for hero in heroes.values()
        ],
    )
    write(
        "patches.json",
        [{"name": patch["name"], "start": int(datetime.fromisoformat(patch["date"]).timestamp())} for patch in patches],
    )


if __name__ == "__main__":
    main()
