"""What Progress counts, and what each view says once it has no more work."""

import html
import re
import shlex
import time
from pathlib import Path

import pytest

import vct107
from support.annotation import Person, Reviewer, laid_out, swapped, work
from support.workspaces import build, cli_here, write_recipe
from vct107_app import bundle_service, exchange, reports


def percent_done(service):
    done, total = re.search(r'<progress value="(\d+)" max="(\d+)"', reports.progress(service)).groups()
    return 100 * int(done) / int(total)


def run(command):
    program, *arguments = shlex.split(command)
    assert program == "vct107"
    return cli_here(*arguments)


@pytest.fixture
def waiting(waiting):
    return waiting.rename(waiting.with_name("Ann's <set>"))


def test_progress_is_full_only_once_the_votes_are_in(waiting, service_of):
    service = service_of(waiting)
    assert percent_done(service) == 0
    work(waiting, ["a"])
    assert percent_done(service) == int(100 * 12 / (12 + 3.2))  # Twelve rows, and 32 votes.
    work(waiting, ["b"])
    assert percent_done(service) == int(100 * (12 + 1.6) / (12 + 3.2))
    work(waiting, ["c"])
    assert percent_done(service) == 100


def test_a_vote_that_one_of_several_may_give_is_counted_once(waiting, service_of):
    build(write_recipe(waiting, label={"agreement": 2}))
    work(waiting, ["a"])
    service = service_of(waiting)
    assert re.findall("Left for (.*)", cli_here("status", waiting).stdout) == [
        "b, c to share: 16 blind votes"
    ]
    table = reports.progress(service).split("<table>")[1]
    assert re.findall(r"<td>(\d+)</td>\s*</tr>", table) == ["0", "0", "0", "16"]
    assert Person(service, "b").response.left == "0 rows left for all, 16 votes for you or another"


@pytest.mark.parametrize("kind", ["row", "vote"])
def test_no_release_is_promised_that_the_verdicts_rule_out(tmp_path, service_of, kind):
    root = laid_out(tmp_path, {"boat": (12, 0)}, (2010,))
    work(root, says=lambda name, sheet, key: sheet.kind != kind)
    service = service_of(root)
    assert "writes the release" not in (shown := html.unescape(reports.progress(service)))
    assert "A class needs 9 photos in every year, and none has them: 'boat' has 0 in 2010" in shown
    assert Person(service, "a").response.next_step.heading == "No class can be released"
    assert "no release was written" in cli_here("build", root, expect=1).stderr


def test_progress_gives_the_builds_own_refusal_and_knows_of_its_release(tmp_path, service_of):
    """Only the split can tell that one owner's images cannot be on both sides."""
    root = laid_out(
        tmp_path, {"boat": (12, 3)}, (2010,), owner=lambda name: name[-5:], split={"owner_disjoint": True}
    )
    work(root)
    service = service_of(root)
    assert "or says what that still lacks" in reports.progress(service)
    refusal = cli_here("build", root, expect=1).stderr.splitlines()[-1].removeprefix("Error: ")
    assert refusal in html.unescape(reports.progress(service))
    write_recipe(root, split={"owner_disjoint": False})
    assert "No class" not in reports.progress(service)
    while build(root)["label"]["pending"]:
        assert work(root)
    assert "vct107 bench temporal" in reports.progress(service)


def test_label_progress_and_doubtful_end_in_a_command_that_runs(waiting, service_of):
    service = service_of(waiting)
    work(waiting, ["a"])
    assert "Left for b" in run(Person(service, "a").response.next_step.command).stdout
    work(waiting)
    command = Person(service, "a").response.next_step.command
    for shown in reports.progress(service), reports.nothing_doubtful(service):
        assert "<set>" not in shown
        assert command in html.unescape(shown)
    assert "The release is in" in run(command).stderr
    person = Person(service, "a", review="boat")
    while person.sheet:
        assert person.response.next_step is None
        person.answer()
    assert person.response.next_step.command == command


def test_mislabelled_ends_in_a_command_that_runs(tmp_path, service_of):
    cli_here("bench", "difficulty", swapped(tmp_path, label={"mode": "trusted"}), "--part", "queue")
    person = Reviewer(service_of(tmp_path), "a")
    while person.sheet:
        person.answer()
    assert "not_the_class" in run(person.response.next_step.command).stderr


def test_each_column_of_the_agreement_by_annotator_stands_under_a_heading(waiting, service_of):
    work(waiting)
    table = reports.agreement(service_of(waiting)).split("<table")[1]
    groups = re.findall(r'<th colspan="(\d)" scope="colgroup">(.+?)</th>', table)
    assert len({heading for _, heading in groups}) == 2
    assert 1 + sum(int(columns) for columns, _ in groups) == table.split("<tr>")[-1].count("<td>")


def export(root, name="b", sheets=3, days=14):
    exchange.export_work(root, path := root.with_name(f"{time.monotonic_ns()}.zip"), name, sheets, days)
    return path


@pytest.fixture
def away(waiting):
    """The folder of a person who has been sent three rows."""
    exchange.import_bundle(folder := waiting.with_name("b's work"), export(waiting))
    return folder


def test_a_finished_bundle_says_how_to_send_the_verdicts_back(waiting, away, service_of):
    work(away, ["b"])
    person = Person(service_of(away), "b")
    step = person.response.next_step
    assert "send them back" in step.text
    run(step.command)
    path = shlex.split(step.command)[-1]
    assert f"Send {path}" in person.send().next_step.text
    assert "3 new verdicts" in cli_here("bundle", "import", waiting, path).stdout


def test_a_running_page_takes_up_newly_imported_work(waiting, away, service_of):
    person = Person(service := service_of(away), "b")
    exchange.import_bundle(away, export(waiting, sheets=5))
    exchange.import_bundle(away, export(waiting, "c", sheets=2))
    assert person.send().left == "5 sheets left for you"
    sheet = Person(service, "c").sheet
    assert service.image(sheet.label, sheet.year, sheet.photos[0][:12])


def test_rows_that_were_taken_back_are_not_dealt_and_their_verdicts_count(waiting, away, service_of):
    person, overtaken = Person(service_of(away), "b"), export(waiting, sheets=4)
    person.answer()
    back = waiting.with_name("back.zip")
    assert "taken back" in cli_here("bundle", "export", waiting, back, "--for", "b", "--days", 0).stderr
    assert "takes back" in cli_here("bundle", "import", away, back).stdout
    exchange.import_bundle(away, overtaken)
    assert not person.send().screens
    assert person.response.next_step.heading == "Your sheets were taken back"
    run(command := person.response.next_step.command)
    assert exchange.import_bundle(waiting, Path(shlex.split(command)[-1])).new == 1
    assert len(work(waiting, ["a"], kinds=["row"])) == 11


def test_a_new_bundle_ends_the_rows_that_others_have_had_since(waiting, away, service_of):
    export(waiting, days=0)  # It never reaches b.
    work(waiting, ["a"])
    exchange.import_bundle(away, export(waiting, sheets=500))
    assert {answer.sheet.kind for _, answer in work(away, ["b"])} == {"vote"}


def test_a_bundle_whose_days_are_over_deals_no_more(away, service_of, monkeypatch):
    person, later = Person(service_of(away), "b"), time.time() + 15 * 86_400
    monkeypatch.setattr(bundle_service.time, "time", lambda: later)
    assert person.send(showing=person.sheet).screens
    person.answer()
    assert not person.sheet
    assert "days are over" in person.response.next_step.heading
    assert "bundle export" in person.response.next_step.command


@pytest.mark.parametrize(
    "command", ["status --rejected", "build", "init", "audit", "bench temporal", "remove --photo x"]
)
def test_a_command_for_workspaces_says_what_an_annotators_folder_is(away, command, monkeypatch):
    monkeypatch.chdir(away.parent)
    said = cli_here(*command.split(), away, expect=2).stderr
    assert f"vct107 annotate {shlex.quote(str(away))}" in said
    assert "vct107 init" not in said
    assert [path.name for path in away.iterdir()] == ["vct107-bundles"]


def test_status_follows_a_bundle_there_and_back(waiting, monkeypatch, service_of):
    def follow(path):
        *notes, command = cli_here("status", path).stdout.splitlines()
        return "\n".join(notes), command.removeprefix("Next: ").partition("  #")[0]

    monkeypatch.chdir(waiting.parent)
    notes, command = follow(export(waiting))
    assert notes == "Work on 'planted' for b: 3 sheets."
    run(command)
    Person(service_of(Path("work")), "b").answer()
    notes, command = follow("work")
    assert ("b: 1 verdict given, 2 sheets left" in notes, command) == (True, "vct107 annotate work")
    assert vct107.status("work")["bundle"]["sheets_left"] == {"b": 2}
    work(Path("work"), ["b"])
    run(command := follow("work")[1])
    notes, command = follow(shlex.split(command)[-1])
    assert notes == "Verdicts on 'planted': 3 by b."
    assert "3 new verdicts" in run(command.replace("DIR", shlex.quote(str(waiting)))).stdout
