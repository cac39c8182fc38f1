"""Work goes to another machine, and verdicts come back."""

import json
import time
import zipfile

import pytest

from support.annotation import Person, accepted_by, bring_back, laid_out, send, votes_in, work
from support.workspaces import build, cli, cli_here, contents, released, write_recipe
from vct107 import InputError
from vct107.labels.verdict import hash_in
from vct107_app import assigner, exchange
from vct107_app.bundle import read_bundle


def test_the_commands_carry_work_out_and_verdicts_back_once(waiting, tmp_path):
    out, back, away = tmp_path / "out.zip", tmp_path / "back.zip", tmp_path / "away"
    assert "Wrote 5 sheets for b" in cli("bundle", "export", waiting, out, "--for", "b", "--sheets", 5).stdout
    assert "b: 5 sheets in a bundle" in cli_here("status", waiting).stdout
    assert "Took in 5 of 5" in cli_here("bundle", "import", away, out).stdout
    assert len(work(away, ["b"])) == 5
    before = contents(away)
    assert not exchange.import_work(away, out, read_bundle(out))
    assert contents(away) == before
    cli_here("bundle", "export", away, back)
    assert "5 new verdicts of 5" in cli_here("bundle", "import", waiting, back).stdout
    before = contents(waiting)
    assert "0 new verdicts of 5" in cli_here("bundle", "import", waiting, back).stdout
    assert contents(waiting) == before


def test_a_whole_release_can_be_made_elsewhere(waiting, tmp_path, service_of):
    given = []
    while build(waiting)["label"]["pending"]:
        for name in "abc":
            work_queue = service_of(waiting).index.work_queue()
            if work_queue.rows_open or work_queue.votes_for(name):
                send(waiting, name, tmp_path / name, sheets=5)
                given += (answers := work(tmp_path / name, [name]))
                assert bring_back(tmp_path / name, waiting) == len(answers) > 0
    voted_down = {photo for photo, votes in votes_in(given).items() if not all(votes.values())}
    assert {row["id"] for row in released(waiting)} == accepted_by(given).keys() - voted_down


def test_bundled_work_is_reserved_until_its_days_are_over(waiting, tmp_path, service_of, monkeypatch):
    first, again = (read_bundle(send(waiting, "b", tmp_path / "away", sheets=n)).screens for n in (4, 5))
    assert again[:4] == first
    assert Person(service_of(tmp_path / "away"), "b").response.left == "5 sheets left for you"
    assert len(work(waiting, ["a", "b"], kinds=["row"])) == 7
    later = time.time() + 15 * 86_400
    monkeypatch.setattr(assigner.time, "time", lambda: later)
    assert sum(answer.sheet.kind == "row" for _, answer in work(waiting)) == 5


def test_skips_undos_and_flags_work_elsewhere_and_nobodys_vote_travels(waiting, tmp_path, service_of):
    work(waiting, ["a"])
    work(waiting, ["c"])
    bundle = zipfile.ZipFile(send(waiting, "b", tmp_path / "away"))
    assert json.loads(bundle.read("bundle.json")).keys() == {
        "format_version",
        "holds",
        "name",
        "annotator",
        "from_flickr",
        "screens",
    }
    b = Person(service_of(tmp_path / "away"), "b")
    sheet = b.sheet
    assert b.service.image(sheet.label, sheet.year, hash_in(sheet.photos[0])).startswith(b"\xff\xd8")
    b.answer(action="skip")
    assert b.sheet != sheet
    b.undo()
    b.answer([True] + [False] * (len(sheet.photos) - 1), action="unsafe")
    assert b.sheet.photos == sheet.photos[1:]
    bring_back(tmp_path / "away", waiting)
    assert build(waiting)["label"]["rejected"]["flagged"] > 1


def test_an_old_vote_that_arrives_late_replaces_no_later_one(waiting, tmp_path, service_of):
    work(waiting, ["a"])
    exchange.export_work(waiting, path := tmp_path / "out.zip", "b", 1, days=0)
    exchange.import_work(tmp_path / "away", path, read_bundle(path))
    sheet = Person(service_of(tmp_path / "away"), "b").answer([True] * 4).sheet
    Person(service := service_of(waiting), "b").answer([False] * 4, sheet=sheet)
    bring_back(tmp_path / "away", waiting)
    assert service.index.aggregator(sheet.label, sheet.year).voted_down == {*sheet.photos}


def test_neither_a_skip_nor_a_failed_export_keeps_work_reserved(waiting, tmp_path, service_of):
    send(waiting, "b", tmp_path / "away", sheets=1)
    Person(service_of(tmp_path / "away"), "b").answer(action="skip")
    bring_back(tmp_path / "away", waiting)
    with pytest.raises(OSError, match=r"vct107\.toml"):
        exchange.export_work(waiting, waiting / "vct107.toml" / "out.zip", "c", 500, days=14)
    assert len(work(waiting, ["a"])) == 12


def rewritten(path, change):
    with zipfile.ZipFile(path) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    contents = json.loads(files["bundle.json"])
    change(contents, files)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in (files | {"bundle.json": json.dumps(contents)}).items():
            archive.writestr(name, data)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda bundle, files: bundle.update(format_version=3), "Upgrade"),
        (lambda bundle, files: bundle["verdicts"][-1].update(marks="Y"), "marks do not fit"),
        (lambda bundle, files: bundle["verdicts"][-1].update(annotator="z"), "'z' is not among"),
    ],
)
def test_a_wrong_bundle_of_verdicts_is_refused_whole(waiting, tmp_path, service_of, change, message):
    send(waiting, "b", tmp_path / "away")
    work(tmp_path / "away", ["b"])
    exchange.export_verdicts(tmp_path / "away", path := tmp_path / "back.zip")
    rewritten(path, change)
    with pytest.raises(InputError, match=message):
        exchange.import_verdicts(waiting, path, read_bundle(path).verdicts)
    assert service_of(waiting).log.select() == []


def test_mistakes_with_bundles_are_named(waiting, tmp_path):
    out = send(waiting, "b", tmp_path / "away")
    other = laid_out(tmp_path / "other", {"kite": (30, 0)})
    with pytest.raises(InputError, match="no verdicts yet"):
        bring_back(tmp_path / "away", waiting)
    work(tmp_path / "away", ["b"])
    with pytest.raises(InputError, match="another dataset"):
        bring_back(tmp_path / "away", other)
    with pytest.raises(InputError, match="Import it into a new folder"):
        exchange.import_work(waiting, out, read_bundle(out))
    with pytest.raises(InputError, match="Name a new folder"):
        send(write_recipe(other, name="other"), "b", tmp_path / "away")
    with pytest.raises(InputError, match="overwrites nothing"):
        exchange.export_verdicts(tmp_path / "away", out)
    rewritten(out, lambda bundle, files: files.popitem())
    with pytest.raises(InputError, match="has no pictures/"):
        exchange.import_work(tmp_path / "new", out, read_bundle(out))
    out.write_bytes(out.read_bytes()[:500])
    with pytest.raises(InputError, match="only part of one"):
        read_bundle(out)
