"""A truthful simulated annotator on flickr-flowers: each class is one cell, with others' photos planted."""

import shutil
from collections import Counter

import numpy as np

from support.annotation import Person, is_right, plant, work
from support.workspaces import build, read_manifest, real_data, released, write_recipe
from vct107.labels.scorer import RelevanceScorer
from vct107.release.provenance import Provenance
from vct107.workspace.folder import WorkspaceFolder
from vct107_app.exchange import open_service

WAYS = ("cuts alone", "cuts and strikes", "suggestions")


def planted_flowers(root, seed, labels=None, wrong_share=0.2, model="dinov2-base"):
    flowers, rng = real_data("flickr-flowers"), np.random.default_rng(seed)
    rows = read_manifest(flowers / "manifest.csv")
    times = Counter(row["id"] for row in rows)
    single = np.array([times[row["id"]] == 1 for row in rows])
    names, vectors = (
        np.array([row["label"] for row in rows])[single],
        np.load(flowers / f"{model}.npy")[single],
    )
    cells = {}
    for label in labels or sorted({*names.tolist()}):
        own = np.flatnonzero(names == label)
        strays = rng.choice(
            np.flatnonzero(names != label), round(len(own) * wrong_share / (1 - wrong_share)), False
        )
        photos = rng.permutation([*own, *strays])
        cells[label, 2020] = vectors[photos], names[photos] == label
    plant(root, cells, seed=seed, cluster={"k": 15}, label={"agreement": 1}, split={"test_per_year": 40})
    build(root, until="label")
    return root


def annotate(laid_out, root, way):
    """Judge every row of a copy. Returns the actions: a cut for each row, and each strike set or lifted."""
    shutil.copytree(laid_out, root, ignore=shutil.ignore_patterns("photos"))
    (root / "photos").symlink_to(laid_out / "photos")
    service, actions = open_service(write_recipe(root, label={"suggestions": way == "suggestions"})), 0
    with service.log:
        person = Person(service, "a")
        while person.sheet:
            right = [*map(is_right, person.sheet.on_screen)]
            cut = max((n for n, yes in enumerate(right) if yes), default=-1)
            chosen = [n <= cut for n in range(len(right))] if way == "cuts alone" else right
            shown = person.response.screens[0].suggestion or [True] * len(right)
            actions += 1 + sum(shown[n] != chosen[n] for n in range(cut))
            person.answer(chosen)
    return actions


def review(root, rows):
    """Judge each class's first doubtful rows, after a release. Returns the actions."""
    service, actions = open_service(root), 0
    with service.log:
        for label in service.index.work_queue().classes:
            person = Person(service, "a", review=label)
            for _ in range(rows):
                actions += 1 + person.answer().chosen.count(False)
    return actions


def score(root, actions):
    """Counts of what rows, reviews and the classifier accept. Blind votes and the split are left aside."""
    counts, service = Counter(actions=actions), open_service(root)
    with service.log:
        scorer = RelevanceScorer(service.workspace, service.index.encoder_key)
        for label in service.index.work_queue().classes:
            cell = service.index.aggregator(label, 2020)
            unlikely = scorer.unlikely([cell]) if service.workspace.recipe.label.suggestions else set()
            for key in cell.worklist.shuffled:
                right, kept = is_right(key), key in cell.accepted and key not in unlikely
                counts.update(photos=1, right=right, kept=kept, kept_right=kept and right)
    return counts


def rates(counts):
    """Precision, recall, and actions per 1,000 photos."""
    kept_right = counts["kept_right"]
    return (
        kept_right / counts["kept"],
        kept_right / counts["right"],
        1000 * counts["actions"] / counts["photos"],
    )


def vote_and_release(root):
    build(write_recipe(root, label={"agreement": 3}))
    work(root)
    build(root)


def noise_and_bounds(root):
    """Build, and give (true noise, estimate, bound) of the training set, by class and for "all"."""
    build(root)
    checks = Provenance.from_json(WorkspaceFolder.open(root).read_state("export")).checks
    train = [row for row in released(root) if row["split"] == "train"]
    return {
        name: (
            np.mean([not is_right(row["id"]) for row in train if name in ("all", row["label"])]),
            group.noise.estimate,
            group.noise.upper,
        )
        for name, group in (checks.classes | {"all": checks.overall}).items()
    }
