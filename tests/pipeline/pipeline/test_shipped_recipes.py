"""The recipes that `init` writes, and what `--dry-run` expects of them."""

import re
from collections import Counter

import pytest

from support.services import World, shots
from support.workspaces import build, cli_here, read_manifest, write_recipe
from vct107 import InputError
from vct107.pipeline.forecast import Forecast, forecast
from vct107.pipeline.init import write_recipe as init
from vct107.stages.base import BuildJob
from vct107.workspace.folder import WorkspaceFolder
from vct107.workspace.recipe import read_recipe


def work_left(root):
    return forecast(BuildJob(WorkspaceFolder.open(root)))._replace(census=None, collected=None)


def test_the_thesis_recipe_has_every_setting_of_the_thesis(tmp_path):
    recipe = read_recipe(init(tmp_path, "vct107"))
    assert recipe.periods == ["2007-2008", "2010-2011", "2013-2014", "2016-2017", "2019-2020"]
    assert (recipe.source.kind, recipe.source.per_year, recipe.source.licenses) == ("flickr", 3000, [])
    assert (recipe.embed.model, recipe.dedup.threshold, recipe.dedup.between_owners) == (
        "facebook/dinov2-base",
        0.9,
        0.9,
    )
    assert (recipe.cluster.k, recipe.cluster.min_owners) == (50, 2)
    label = recipe.label
    assert (label.mode, label.agreement, label.screening_year, label.keep_classes) == (
        "annotate",
        3,
        2020,
        125,
    )
    assert not label.suggestions
    assert recipe.split.model_dump() == {
        "test_share": None,
        "test_per_year": 40,
        "min_train_per_year": 100,
        "owner_disjoint": False,
    }
    topics = Counter(entry.topic for entry in recipe.classes)
    assert (topics.total(), len(topics)) == (439, 9)
    assert all(entry.definition for entry in recipe.classes)
    searches = {entry.name: entry.search for entry in recipe.classes}
    assert all(" -" in searches[name] for name in ("jaguar", "mouse"))


@pytest.mark.parametrize("name", ["default", "archive", "commons", "vct107"])
def test_only_the_thesis_recipe_sets_quotas(tmp_path, name):
    assert read_recipe(init(tmp_path, name)).split.sets_quotas == (name == "vct107")


def test_a_dry_run_of_the_thesis_recipe_counts_its_calls_without_a_key(tmp_path, monkeypatch):
    monkeypatch.delenv("FLICKR_API_KEY")
    cli_here("init", tmp_path, "--recipe", "vct107")
    shown = cli_here("build", tmp_path, "--dry-run").stdout
    for line in (
        r"API calls +9,384",
        r"photos +4,692,000",
        r"disk +579\.8 GB",
        r"time to search +2\.6 hours",
        r"time to download +2\.7 days",
        r"time to embed +9\.5 days",
        r"time in all +9\.7 days",
        r"on a GPU +78\.2 minutes",
    ):
        assert re.search(line, shown)
    assert [path.name for path in tmp_path.iterdir()] == ["vct107.toml"]


def test_a_dry_run_counts_only_what_is_left(online):
    root, _world = online
    assert work_left(root) == Forecast(0, 60, False, 0, 0, 0)
    write_recipe(root, periods=["2008", "2015", "2021"], source={"per_year": 600})
    assert work_left(root) == Forecast(6, 1860, True, 1800, 0, 1800)


def test_a_dry_run_of_local_files_adds_up_their_sizes(unbuilt):
    size = sum(
        (unbuilt / "photos" / row["path"]).stat().st_size
        for row in read_manifest(unbuilt / "photos" / "manifest.csv")
    )
    assert work_left(unbuilt) == Forecast(0, 60, False, 0, size, 60)


def test_the_archive_recipe_builds_one_persons_folder(tmp_path, drawn):
    for row in read_manifest(drawn):
        if row["label"] in {"boat", "tree"} and row["uploaded"][:4] in {"2008", "2021"}:
            path = tmp_path / "photos" / row["label"] / row["uploaded"][:4] / f"{row['id']}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(drawn.parent / row["path"])
    init(tmp_path, "archive")
    assert build(tmp_path)["export"]["kept"] > 40


def test_the_commons_recipe_needs_only_a_contact(tmp_path, server):
    World(server, shots(["tram", "swan"], [2010], 2))
    recipe = init(tmp_path, "commons")
    endpoint = f'endpoint = "{server.url}/w/api.php"\n'
    recipe.write_text(recipe.read_text().replace("# contact =", f"{endpoint}contact ="))
    assert build(tmp_path, "download")["download"]["kept"] == 4


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({}, r"classes: the source flickr searches"),
        ({"classes": [{"name": "?"}]}, r"'\?' needs a `search` text"),
        ({"classes": [{"name": "a", "search": "-b"}]}, r"classes\[1\].search: it has no word"),
        ({"source": {"endpoint": "api.flickr.com"}}, "source.endpoint: it does not start with http"),
        ({"source": {"calls_per_hour": 3601}}, "source.calls_per_hour"),
        ({"source": {"api_key": "s3cr3t"}}, "source.api_key: unknown key"),
    ],
)
def test_a_wrong_search_recipe_names_its_key(tmp_path, settings, words):
    write_recipe(write_recipe(tmp_path, source={"kind": "flickr"}), **settings)
    with pytest.raises(InputError, match=words) as error:
        read_recipe(tmp_path / "vct107.toml")
    assert "s3cr3t" not in str(error.value)
