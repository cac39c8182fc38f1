"""Workspaces whose truth is known, and simulated annotators who see only what the page would show."""

import hashlib
import io
import time
import uuid
from dataclasses import asdict, dataclass

import numpy as np
from PIL import Image

from support.workspaces import build, read_manifest, write_manifest, write_recipe
from vct107.encoder.spec import EncoderSpec
from vct107.labels.verdict import id_in
from vct107.store.packs import EmbeddingPacks
from vct107.workspace.folder import FORMAT_VERSION, WorkspaceFolder
from vct107.workspace.pinned_encoder import PinnedEncoder
from vct107_app import exchange
from vct107_app.bundle import read_bundle
from vct107_app.exchange import open_service
from vct107_app.history import change_answer, list_answers
from vct107_app.messages import Answer, ChangeRequest, HistoryRequest, Redo, Request, Undo

ROSTER = ["a", "b", "c"]
SPEC = EncoderSpec("planted", "0", "fp32", "cpu", "planted")


def is_right(photo):
    """Of an id or a key."""
    return photo.endswith("-right")


def made_up(rng, right, wrong):
    """Vectors of a class, and of strays that lie apart from it, and which is which."""
    truth = np.arange(right + wrong) < right
    vectors = rng.normal(size=(right + wrong, 64)).astype(np.float32)
    vectors[:, 0] += np.where(truth, 5, -5)
    return vectors, truth


def plant(root, cells, owner=lambda photo_id: photo_id, date=lambda year, row: year, **recipe):
    """Add photos with given vectors to a workspace, so that a real build needs no model.

    `cells` maps (label, year) to (vectors, truth). A right photo is green, and a wrong one red.
    """
    if not (root / "vct107.toml").exists():
        write_recipe(
            root,
            name="planted",
            periods=sorted({str(year) for _, year in cells}),
            source={"kind": "manifest", "path": "photos/manifest.csv"},
            cluster={"k": 3, "min_owners": 1},
            label={"annotators": ROSTER, "suggestions": False},
            split={"test_per_year": 4, "min_train_per_year": 5, "owner_disjoint": False},
        )
    workspace, manifest = WorkspaceFolder.open(write_recipe(root, **recipe)), root / "photos" / "manifest.csv"
    workspace.write_state("workspace", {"format_version": FORMAT_VERSION})
    workspace.write_state("encoders", {PinnedEncoder(workspace).request: asdict(SPEC)})
    manifest.parent.mkdir(exist_ok=True)
    rows = read_manifest(manifest) if manifest.exists() else []
    for (label, year), (vectors, truth) in cells.items():
        sha256s = []
        for right in truth:
            photo_id = f"p{len(rows):05}-{'right' if right else 'wrong'}"
            picture = Image.new("RGB", (16, 12), "green" if right else "red")
            picture.save(data := io.BytesIO(), "JPEG", comment=photo_id)
            (manifest.parent / f"{photo_id}.jpg").write_bytes(data.getvalue())
            sha256s.append(hashlib.sha256(data.getvalue()).hexdigest())
            rows.append(
                {"id": photo_id, "label": label, "uploaded": date(year, len(rows)), "path": f"{photo_id}.jpg"}
                | {"owner": owner(photo_id), "page_url": f"http://127.0.0.1/photos/{photo_id}"}
            )
        EmbeddingPacks(workspace.cell(label, year), SPEC.key).add(sha256s, np.asarray(vectors, np.float32))
    write_manifest(manifest, rows)
    return root


def small_cells(sizes, years=(2010, 2020), seed=0):
    """`sizes` maps each label to its right and wrong photos in a year."""
    rng = np.random.default_rng(seed)
    return {(label, year): made_up(rng, *size) for label, size in sizes.items() for year in years}


def laid_out(root, sizes=None, years=(2010, 2020), **recipe):
    """A workspace that waits for verdicts."""
    build(plant(root, small_cells(sizes or {"boat": (40, 8)}, years), **recipe))
    return root


def swapped(root, **recipe):
    """Two classes in two years. Three photos of each cell lie in the other class."""
    rng, truth, cells = np.random.default_rng(0), np.arange(33) >= 3, {}
    for label, side in ("boat", 1), ("tree", -1):
        for year in 2010, 2020:
            vectors = rng.normal(size=(33, 64)).astype(np.float32)
            vectors[:, 0] += 6 * side * np.where(truth, 1, -1)
            cells[label, year] = vectors, truth
    build(plant(root, cells, **recipe))
    return root


@dataclass
class Person:
    """Calls the service as the page does."""

    service: object
    name: str
    review: str | None = None

    def __post_init__(self):
        self.response = self.send()

    @property
    def sheet(self):
        return self.response.screens[0].sheet if self.response.screens else None

    def send(self, **fields):
        self.response = self.service.handle(Request(annotator=self.name, review=self.review, **fields))
        return self.response

    def answer(self, chosen=None, action="judge", sheet=None):
        """Truthfully, unless `chosen` says otherwise. Returns what was sent."""
        sheet = sheet or self.sheet
        chosen = [*map(is_right, sheet.on_screen)] if chosen is None else chosen
        answer = Answer(uid=str(uuid.uuid4()), sheet=sheet, action=action, chosen=chosen, seconds=2.0)
        self.send(answer=answer)
        return answer

    def undo(self, lift_flag=False):
        return self.send(undo=Undo(uid=str(uuid.uuid4()), of=self.response.last.uid, lift_flag=lift_flag))

    def redo(self):
        return self.send(redo=Redo(uid=str(uuid.uuid4()), of=self.response.undone.version))

    def history(self, **fields):
        """The answers that History lists, the oldest first."""
        request = HistoryRequest(annotator=self.name, **{"limit": 100, "oldest_first": True} | fields)
        return list_answers(self.service, request).answers

    def change(self, past, chosen=(), action="judge", **fields):
        """Change an answer that `history` gave."""
        fields = {"uid": str(uuid.uuid4()), "action": action, "chosen": [*chosen]} | fields
        return change_answer(self.service, ChangeRequest(annotator=self.name, of=past.version, **fields))


class Reviewer(Person):
    def send(self, **fields):
        return super().send(mislabelled=True, **fields)


def work(root, names=ROSTER, says=lambda name, sheet, key: is_right(key), kinds=("row", "vote")):
    """People take turns until nobody has a sheet of `kinds`. Returns the names and answers, in order."""
    service, given = open_service(root), []
    with service.log:
        people = [Person(service, name) for name in names]
        while True:
            before = len(given)
            for person in people:
                person.send()
                if (sheet := person.sheet) and sheet.kind in kinds:
                    chosen = [says(person.name, sheet, key) for key in sheet.on_screen]
                    given.append((person.name, person.answer(chosen)))
            if len(given) == before:
                return given


def send(root, name, folder, sheets=500):
    path = folder.with_name(f"work-{time.monotonic_ns()}.zip")
    exchange.export_work(root, path, name, sheets, days=14)
    assert exchange.import_work(folder, path, read_bundle(path))
    return path


def bring_back(folder, root):
    path = folder.with_name(f"verdicts-{time.monotonic_ns()}.zip")
    exchange.export_verdicts(folder, path)
    return exchange.import_verdicts(root, path, read_bundle(path).verdicts)


def accepted_by(given):
    """The ids that rows' answers accept, each with its annotator. Written apart from the product."""
    accepted = {}
    for name, answer in given:
        sheet = answer.sheet
        if sheet.kind == "row" and answer.action == "judge" and any(answer.chosen):
            cut = max(place for place, yes in zip(sheet.shown, answer.chosen, strict=True) if yes)
            struck = {place for place, yes in zip(sheet.shown, answer.chosen, strict=True) if not yes}
            accepted |= {id_in(sheet.photos[n]): name for n in range(cut + 1) if n not in struck}
    return accepted


def votes_in(given):
    """By id, each voter's vote."""
    votes = {}
    for name, answer in given:
        if answer.sheet.kind == "vote" and answer.action == "judge":
            for key, yes in zip(answer.sheet.photos, answer.chosen, strict=True):
                votes.setdefault(id_in(key), {})[name] = yes
    return votes
