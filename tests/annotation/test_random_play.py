"""Three people answer, undo, redo, skip, flag and correct at random, beside a simple model of the rules."""

import random
import shutil
import uuid
from collections import Counter

import pytest

from support.annotation import ROSTER, Person, laid_out
from support.annotation_model import Entry, Model
from support.workspaces import build, released
from vct107 import InputError
from vct107.labels import history, versions, work_index
from vct107.labels.verdict import id_in
from vct107_app import undo_stack
from vct107_app.exchange import open_service

LEAD, TESTED, TRAINED, STEPS, GAMES = "a", 2, 3, 80, 6
MOVES = {"judge": 12, "skip": 1, "flag": 1, "undo": 3, "redo": 4, "change": 4}


@pytest.fixture(scope="module")
def unplayed(tmp_path_factory):
    return laid_out(
        tmp_path_factory.mktemp("unplayed"),
        {"boat": (14, 12), "kite": (14, 12), "tree": (14, 12)},
        cluster={"k": 2},
        label={"screening_year": 2020, "keep_classes": 2},
        split={"test_per_year": TESTED, "min_train_per_year": TRAINED},
    )


class Game:
    """Make each move in the service and in the model, and compare them. Pages may be out of date."""

    def __init__(self, service, seed):
        self.service, self.random, self.met = service, random.Random(seed), Counter()
        classes = service.index.work_queue().classes
        cells = [(label, year) for label in classes for year in classes[label]]
        clusters = {cell: service.index.aggregator(*cell).worklist.clusters for cell in cells}
        self.model = Model(clusters, screening_year=2020, keep=2, needed=TESTED + TRAINED)
        self.people = [Person(service, name) for name in ROSTER]

    def move(self, person, name):
        """A move returns the sheet that the person had before their eyes for it."""
        before, chosen = self.log(), {*self.model.chosen}
        on_screen = getattr(self, name)(person)
        after = self.log()
        assert after[: len(before)] == before, "the log was rewritten"
        by_uid = {verdict.uid: verdict for verdict in after}
        for new in after[len(before) :]:
            self.met[name, new.kind] += 1
            assert new.given_by == person.name
            for verdict in filter(None, [new, by_uid.get(new.undoes)]):
                shown = {key for key, mark in verdict.marked() if mark.isupper()}
                assert shown <= {*on_screen.on_screen}, "a verdict changed unseen"
        self.met["screening taken back"] += bool(chosen - {*self.model.chosen})
        self.compare()

    def look(self, person):
        """Bring a page up to date, and check what it is dealt."""
        response, model = person.send(), self.model
        last = model.last_to_undo(person.name)
        assert (response.last and self.entry_of(response.last.uid)) is last, "undo aims at another answer"
        waiting = model.undone(person.name)
        if response.undone:
            assert self.entry_of(response.undone.uid) in waiting
        for entry in waiting:  # The first that has not gone to another is shown.
            if response.undone and response.undone.uid == entry.uid:
                return
            assert any(self.holds(other, entry.said.sheet) for other in self.people if other is not person)
        if sheet := person.sheet:
            self.check_dealt(person.name, sheet)

    def holds(self, person, sheet):
        undone = [entry.said.sheet for entry in self.model.undone(person.name)]
        leased = [screen.sheet for screen in person.response.screens]
        return sheet.kind == "row" and sheet in [*undone, *leased]

    def check_dealt(self, name, sheet):
        model, cell = self.model, (sheet.label, sheet.year)
        assert sheet.label in model.viable()
        assert sheet.label in model.placed() or (sheet.year, sheet.kind) == (2020, "row")
        if sheet.kind == "row":
            assert sheet.photos in model.rows_left(cell)
            return
        assert not any(map(model.rows_left, model.cells_of(sheet.label)))
        assert {*sheet.photos} <= model.accepted(cell)
        words, votes = model.words(cell), model.votes(cell)
        for key in sheet.photos:
            assert name not in {next(iter(words[key])), *votes.get(key, ())}, "a vote is not independent"

    def judge(self, person):
        return self.answer(person, "judge")

    def skip(self, person):
        return self.answer(person, "skip")

    def flag(self, person):
        return self.answer(person, "unsafe")

    def answer(self, person, action):
        if sheet := person.sheet:
            undone = [entry for entry in self.model.undone(person.name) if entry.said.sheet == sheet]
            given = person.answer(self.marks(sheet, action), action)
            if undone:
                self.restate(undone[0], person.name, action, sheet, given.chosen)
            else:
                self.model.add(Entry(given.uid), person.name, action, sheet, given.chosen)
        return sheet

    def undo(self, person):
        if not (last := person.response.last):
            return None
        entry, lifts = self.entry_of(last.uid), self.random.random() < 0.5
        is_current = self.latest_uid(entry) == last.uid
        response = person.undo(lift_flag=lifts)
        sheet = entry.said.sheet
        shows_flagged = self.model.flagged((sheet.label, sheet.year), but=entry) & {*sheet.on_screen}
        if is_current and (lifts or entry.now.action != "unsafe") and not shows_flagged:
            self.model.add(entry, person.name, "undo")
            assert response.undone, "undo does not say so"
            assert response.undone.uid == entry.uid, "undo shows another answer"
            self.check_shown(response.undone, entry, person.name)
            assert person.sheet == response.undone.screen.sheet
        return person.sheet

    def redo(self, person):
        sheet = person.sheet
        if undone := person.response.undone:
            entry = self.entry_of(undone.uid)
            is_current = self.latest_uid(entry) == undone.version
            person.redo()
            if is_current:
                step = entry.seen_by(person.name) or entry.steps[0]
                self.restate(entry, person.name, step.action, step.sheet, step.chosen)
        return sheet

    def change(self, person):
        if not self.model.entries:
            return None
        start = self.random.randrange(len(self.model.entries))
        entry, (past,) = self.model.entries[start], person.history(start=start, limit=1)
        self.check_shown(past, entry, person.name)
        action = self.random.choices(["judge", "unsafe", "undo"], [8, 0.5, 0 if past.undone else 2])[0]
        sheet = past.screen.sheet
        chosen = self.marks(sheet, action)
        if person.name not in {entry.author, LEAD}:
            with pytest.raises(InputError, match="may change that answer"):
                person.change(past, chosen, action)
            return None
        preview = person.change(past, chosen, action, preview=True)
        self.compare()
        assert person.change(past, chosen, action, lift_flag=True).consequences == preview.consequences
        self.restate(entry, person.name, action, sheet, chosen)
        self.met["change of another's"] += person.name != entry.author
        return sheet

    def restate(self, entry, name, action, sheet, chosen):
        said = entry.said
        is_same = action == said.action and (action != "judge" or tuple(chosen) == said.chosen)
        self.model.add(entry, name, action, sheet, chosen, is_redo=is_same and entry.now.action == "undo")

    def marks(self, sheet, action):
        n = len(sheet.shown)
        if action == "unsafe":
            cause = self.random.randrange(n)
            return [place == cause for place in range(n)]
        share = self.random.choices([0.85, 0], [12, 1])[0]
        return [self.random.random() < share for _ in range(n)]

    def check_shown(self, past, entry, viewer):
        step = entry.seen_by(viewer)
        assert (past.uid, past.action, past.undone) == (
            entry.uid,
            entry.said.action,
            entry.now.action == "undo",
        )
        assert past.screen.sheet == (step or entry.said).sheet
        assert [version.by for version in past.versions] == [step.by for step in entry.steps]
        if past.action == "judge":
            assert past.chosen == (step and [*step.chosen]), (
                "an answer is shown wrongly, or a vote is not blind"
            )

    def compare(self):
        model, work_queue = self.model, self.service.index.work_queue()
        for cell in model.clusters:
            aggregator = self.service.index.aggregator(*cell)
            assert aggregator.flagged == model.flagged(cell), "the flags differ"
            assert aggregator.rows == model.rows_left(cell), "the rows left differ"
            assert aggregator.accepted == model.accepted(cell), "the accepted photos differ"
            assert aggregator.votes == model.votes(cell), "the votes differ"
            assert work_queue.classes[cell[0]][cell[1]] == aggregator.summary()
        chosen = {label for label in model.labels if work_queue.status(label) == "chosen"}
        assert chosen == {*model.placed()}, "screening differs"

    def log(self):
        return self.service.log.select("1 ORDER BY seq")

    def entry_of(self, uid):
        replaced = {verdict.uid: verdict.undoes for verdict in self.log()}
        while replaced[uid]:
            uid = replaced[uid]
        return next(entry for entry in self.model.entries if entry.uid == uid)

    def latest_uid(self, entry):
        replacing, uid = {verdict.undoes: verdict.uid for verdict in self.log()}, entry.uid
        while uid in replacing:
            uid = replacing[uid]
        return uid

    def play(self):
        for _ in range(STEPS):
            person = self.random.choice(self.people)
            name = self.random.choices([*MOVES], [*MOVES.values()])[0]
            if self.random.random() < 0.8:
                self.look(person)
            for _ in range(self.random.choice([1, 1, 3]) if name in {"undo", "redo"} else 1):
                self.move(person, name)
            if name in {"flag", "skip"} and self.random.random() < 0.5:  # It was a slip.
                self.move(person, "undo")

    def finish(self):
        """Everyone answers all that is left, also what they skipped."""
        while people := [person for person in self.people if person.send(skipped=True).screens]:
            people[0].send(skipped=True)
            self.move(people[0], "judge")


def played(unplayed, root, seed):
    service = open_service(shutil.copytree(unplayed, root))
    with service.log:
        service.log.query("PRAGMA synchronous = OFF")
        game = Game(service, seed)
        game.play()
        game.finish()
    return game


def test_random_play_follows_the_model_and_changes_no_verdict_unseen(unplayed, tmp_path):
    met, builds = Counter(), 0
    for seed in range(GAMES):
        game = played(unplayed, tmp_path / str(seed), seed)
        met += game.met
        if builds < 2 and (wanted := releasable(game.model)):
            build(tmp_path / str(seed))
            assert {row["id"] for row in released(tmp_path / str(seed))} == wanted
            builds += 1
    every_move = [(name, kind) for name in MOVES for kind in ("row", "vote")]
    assert all(met[event] for event in [*every_move, "screening taken back", "change of another's"]), met
    assert builds == 2


@pytest.mark.acceptance
def test_many_more_games(unplayed, tmp_path):
    for seed in range(GAMES, 100):
        played(unplayed, tmp_path / str(seed), seed)


def releasable(model):
    """The ids that a release should have, or None if a chosen class has too few."""
    ids = set()
    for cell in (cell for label in model.placed() for cell in model.cells_of(label)):
        voted_down = {key for key, votes in model.votes(cell).items() if not all(votes.values())}
        if len(kept := model.accepted(cell) - voted_down) < model.needed:
            return None
        ids |= {*map(id_in, kept)}
    return ids


def lifts_flags_unasked(original):
    return lambda stack, undo: original(stack, undo.model_copy(update={"lift_flag": True}))


def counts_undone_work(original):
    later = "SELECT 1 FROM verdicts WHERE label = ?1 AND ?1 IN screened AND year != 2020"
    return lambda index, label: bool(index._log.value(later, label))


def undoes_the_oldest(original):
    def oldest(answers, person, reviews):
        found = answers.find(history.AnswerFilter(person=person), 0, 1, oldest_first=True)
        return found[0] if found and not found[0].is_undone else original(answers, person, reviews)

    return oldest


def redoes_everything(original):
    def redo_all(stack, redo):
        for answer in stack.undone()[1:]:
            stack._log.append(answer.latest.replaced_by(answer.last_said, uuid.uuid4().hex, stack._person))
        return original(stack, redo)

    return redo_all


@pytest.mark.acceptance
@pytest.mark.parametrize(
    ("owner", "name", "fault", "caught_by"),
    [
        (undo_stack.UndoStack, "undone", lambda _: lambda stack: [], "undo does not say so"),
        (undo_stack.UndoStack, "_redo", redoes_everything, "a verdict changed unseen"),
        (undo_stack.UndoStack, "_undo", lifts_flags_unasked, "the flags differ"),
        (history.AnswerHistory, "last_to_undo", undoes_the_oldest, "undo aims at another|undo shows"),
        (work_index.WorkIndex, "_is_started", counts_undone_work, "screening differs"),
        (versions.AnswerVersions, "as_seen_by", lambda _: lambda answer, _: answer.last_said, "not blind"),
        (versions.AnswerVersions, "_counted_of_vote", lambda _: lambda answer: [answer.first], "differ"),
        (versions.AnswerVersions, "_split_by_decider", lambda _: lambda answer: [answer.first], "differ"),
    ],
)
def test_random_play_finds_a_planted_fault(unplayed, tmp_path, monkeypatch, owner, name, fault, caught_by):
    monkeypatch.setattr(owner, name, fault(getattr(owner, name)))
    with pytest.raises(AssertionError, match=caught_by):
        [played(unplayed, tmp_path / str(seed), seed) for seed in range(GAMES)]
