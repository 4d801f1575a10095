import gzip
import json
import shlex
import shutil
import sys

import pytest
from sqlalchemy import Engine, event

from dota_draft import api
from dota_draft.errors import UserError
from dota_draft.store.client import open_store
from dota_draft.studies.report.contents import all_frames, summary_of
from dota_draft.studies.sharing import files as sharing


@pytest.fixture
def exported(released, home):
    """The study, as its stored records have it."""
    shutil.rmtree(home / "data" / "snapshots")
    return api.export_study("masks", home)


def altered(path, change):
    contents = json.loads(gzip.decompress(path.read_bytes()))
    change(contents, next(iter(contents["runs"].values())))
    path.write_bytes(gzip.compress(json.dumps(contents).encode()))
    return path


def test_a_co_author_reports_the_same_with_no_snapshot_or_model(
    released, home, tmp_path_factory, monkeypatch, dota_draft
):
    files, originals = [], {name: api.load_study(name) for name in ("masks", "rates")}
    for name in originals:
        files.append(json.loads(dota_draft("export", name, "-o", home, "--json"))["path"])
    expected = {name: all_frames(study) for name, study in originals.items()}
    monkeypatch.setenv("DOTA_DRAFT_HOME", str(elsewhere := tmp_path_factory.mktemp("co-author")))
    for file in files * 2:
        dota_draft("import", file)
    assert api.studies()["name"].to_list() == ["rates", "masks"] and not len(api.runs())
    for name, frames in expected.items():
        study = api.load_study(name)
        assert "IMPORTED" in " ".join(summary_of(study).cautions)
        for part, frame in all_frames(study).items():
            assert frame.drop("run_id", strict=False).equals(frames[part].drop("run_id", strict=False)), part
    assert len(api.load_study("masks", measures="3v2").effects) == 1
    with pytest.raises(UserError, match="only the measurements that its sender took"):
        api.load_study("masks", measures="auc")
    with pytest.raises(UserError, match="was imported"):
        api.confirm("rates")
    assert not [*elsewhere.rglob("*.safetensors"), *elsewhere.rglob("*.yaml")]


def test_an_import_hides_no_study_of_ones_own(exported):
    with pytest.raises(UserError, match="--name OTHER"):
        api.import_study(exported)
    with pytest.raises(UserError, match="cannot name a study"):
        api.import_study(exported, "../up")
    own = set(api.runs()["id"])
    theirs = api.import_study(exported, "theirs")
    assert theirs.effects.equals(api.load_study("masks").effects) and not own & set(theirs.scores["run_id"])
    assert len(api.delete("theirs").runs) == 4 and set(api.runs()["id"]) == own


def test_a_bad_file_runs_nothing_and_leaves_nothing(exported, home, monkeypatch):
    (home / "named.py").write_text("def measure(scorer, matches): ...")
    whole, before = exported.read_bytes(), api.studies()
    for change, message in (
        (lambda file, run: run["records"].update({"../outside.json": {}}), "not an exported study"),
        (lambda file, run: file["record"]["definition"].update(name="../up"), "cannot name a study"),
        (lambda file, run: file["record"]["definition"].update(measures=["named.measure"]), "Nothing was imported"),
        (lambda file, run: run["records"].update({"val/losses.json": {"block_sums": 1}}), "Nothing was imported"),
        (lambda file, run: file["record"]["arms"][0].update(snapshot="../.."), "cannot name a snapshot"),
        (lambda file, run: file.update(format=99), "newer dota-draft"),
    ):
        exported.write_bytes(whole)
        with pytest.raises(UserError, match=message):
            api.import_study(altered(exported, change), "theirs")
    exported.write_bytes(whole[:-100])
    with pytest.raises(UserError, match="damaged"):
        api.import_study(exported)
    monkeypatch.setattr(sharing, "MAX_BYTES", 1000)
    with pytest.raises(UserError, match="over 1,000 bytes"):
        api.import_study(exported)
    assert api.studies().equals(before) and "named" not in sys.modules and not list(home.rglob("outside.json"))


def test_a_full_disk_is_not_blamed_on_the_file(exported, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("DOTA_DRAFT_HOME", str(tmp_path_factory.mktemp("small")))
    open_store()

    def fill_the_disk(connection, cursor, statement, *_):
        if statement.startswith("INSERT INTO metrics"):
            cursor.execute("PRAGMA max_page_count = 1")  # SQLite then lets the file grow no more

    event.listen(Engine, "before_cursor_execute", fill_the_disk)
    try:
        with pytest.raises(UserError, match=r"store at .* failed: .*disk is full"):
            api.import_study(exported)
    finally:
        event.remove(Engine, "before_cursor_execute", fill_the_disk)


def test_what_export_and_import_suggest_works_when_pasted(released, home, dota_draft, monkeypatch):
    def suggested(output):
        return shlex.split(output.rpartition(": dota-draft ")[2])

    monkeypatch.chdir(home)
    import_words = suggested(dota_draft("export", "rates", "--output=-Ann's (new)/"))
    with pytest.raises(UserError, match=r"cannot name a study\. Give --name"):
        dota_draft(*import_words, "--name", "two words")
    assert suggested(dota_draft(*import_words, "--name", "theirs")) == ["report", "theirs"]
    pin_words = suggested(dota_draft("export", released["pinned"], "-o", "Ann's (new)/"))
    dota_draft("pin", "starter")
    assert released["pinned"][:8] not in dota_draft("advise")
    dota_draft(*pin_words)
    assert released["pinned"][:8] in dota_draft("advise")


def test_an_export_is_not_written_under_another_formats_name(released, home, dota_draft):
    for thing, name, ending in ((released["pinned"], "m.html", "safetensors"), ("rates", "rates.json", "gz")):
        with pytest.raises(UserError, match=rf"End the name in \.{ending}"):
            dota_draft("export", thing, "-o", home / name)
        assert not (home / name).exists()


def test_a_study_named_like_the_start_of_a_run_is_exported_and_lists_its_runs(exported, home, dota_draft):
    own, name = len(api.runs("study=masks")), api.runs()["id"][0][:5]
    searched = len(api.runs("study=rates"))
    assert len(api.runs("study=masks,rates")) == own + searched
    api.import_study(exported, name)
    assert len(api.runs(f"study={name}")) == own
    dota_draft("export", name, "-o", f"{home}/new/")
    assert [path.name for path in (home / "new").iterdir()] == [f"{name}.study.json.gz"]
