"""Labelling an audit's images in the page, and what the next audit and `fit` make of the labels."""

import io
import shutil
import uuid

import pandas as pd
import pytest
from PIL import Image

from support.audit_folders import CLASSES, audited, colour_of, write_data
from support.browsing import Seen
from support.workspaces import cli_here
from vct107.labels.audit_labels import store_page_label
from vct107.utils.errors import InputError
from vct107_app.browse.audit_service import AuditRequest, AuditService
from vct107_bench.data.label_lists import (
    CHOSEN_FILE,
    SAMPLE_FILE,
    append_to_list,
    key_of,
    read_labels,
    read_lists,
)


@pytest.fixture(scope="module")
def _folder(tmp_path_factory):
    folder = write_data(tmp_path_factory.mktemp("audited"))
    audited(folder)
    return folder


@pytest.fixture
def folder(_folder, tmp_path):
    return shutil.copytree(_folder, tmp_path / "copy")


def look(service, label=None, seen=None, **query):
    action = (
        None if label is None else {"uid": str(uuid.uuid4()), "key": seen.actions[0]["key"], "label": label}
    )
    query = (seen.query if seen else {}) | query
    return Seen(service.handle(AuditRequest.model_validate({"query": query, "action": action})))


def label_by_eye(service, name):
    """Returns the keys in the order in which they came, and the last screen."""
    seen, keys = look(service, list=name), []
    while seen.actions:
        keys.append(seen.actions[0]["key"])
        seen = look(service, colour_of(Image.open(io.BytesIO(service.image(keys[-1])))), seen)
    return keys, seen


def test_the_next_audit_and_fit_use_the_labels_as_if_they_were_typed(folder):
    twin = shutil.copytree(folder, folder.with_name("twin"))
    truth = pd.read_csv(folder / "truth.csv").set_index("id")["label"]
    for name in (SAMPLE_FILE, CHOSEN_FILE):
        listed = pd.read_csv(twin / "audit" / name)
        listed.assign(label=listed["id"].map(truth)).to_csv(twin / "audit" / name, index=False)

    service = AuditService(folder / "audit")
    keys, finished = label_by_eye(service, "sample")
    assert keys == pd.read_csv(folder / "audit" / SAMPLE_FILE)["key"].tolist()
    assert "vct107 audit" in finished.text
    chosen_keys, finished = label_by_eye(service, "chosen")
    assert "vct107 fit" in finished.text
    for each in (folder, twin):
        printed = cli_here("fit", each / "audit", each / "model", "--chosen").stdout
        assert f"with {len({*keys, *chosen_keys})} labels" in printed

    ours, typed = audited(folder).to_dict(), audited(twin).to_dict()
    assert ours["periods"] == typed["periods"]
    assert ours["periods"][-1]["labelled"] == len({*keys, *chosen_keys})
    assert "30 of 30 done" in look(service, list="sample").text


def test_the_page_gets_nothing_of_the_model_or_of_the_data_but_pictures(folder):
    first = look(AuditService(folder / "audit"))
    assert [action.get("label") for action in first.actions] == [*CLASSES, "", None]
    assert 'aria-pressed="true"' not in first.html.partition("</nav>")[2]
    assert b"photo-" not in (folder / "audit/cache/to_label.arrow").read_bytes()
    assert "vct107 annotate" in (folder / "audit/report.html").read_text()


def test_nobody_skips_ahead_in_the_sample_and_an_answer_can_be_changed(folder):
    service, ids = AuditService(folder / "audit"), pd.read_csv(folder / "audit" / SAMPLE_FILE)["id"].tolist()
    seen = look(service, place=7)
    assert seen.pictures == ["Image 1"]
    for label in ("red", "", " <i>Teal ", " GREEN"):
        seen = look(service, label, seen)
    assert "i" not in seen.tags
    assert look(service, "blue", look(service, place=0)).pictures == ["Image 2"]
    assert read_labels(folder / "audit", ids, CLASSES) == {ids[0]: "blue", ids[2]: "<i>Teal", ids[3]: "green"}


def test_a_chosen_image_counts_for_the_sample_only_once_the_sample_has_reached_it(tmp_path):
    append_to_list(tmp_path / SAMPLE_FILE, [{"id": "easy"}, {"id": "hard"}], CLASSES)
    append_to_list(tmp_path / CHOSEN_FILE, [{"id": "hard"}], CLASSES)
    store_page_label(tmp_path, key_of("hard"), "red")
    sample, chosen = read_lists(tmp_path, ["easy", "hard"], CLASSES)
    assert (sample.labels, chosen.labels) == ({"easy": "", "hard": ""}, {"hard": "red"})
    store_page_label(tmp_path, key_of("easy"), "blue")
    assert read_lists(tmp_path, ["easy", "hard"], CLASSES)[0].labels == {"easy": "blue", "hard": "red"}

    (tmp_path / CHOSEN_FILE).write_text("id,label\nhard,green\n")
    with pytest.raises(InputError, match=r"'green' in a list.*'red' in the annotation page"):
        read_lists(tmp_path, ["easy", "hard"], CLASSES)


@pytest.mark.parametrize(
    ("name", "message"), [("cache/to_label.arrow", "Run the audit again"), ("page_labels.json", "not JSON")]
)
def test_a_damaged_file_is_named(folder, name, message):
    (folder / "audit" / name).write_bytes(b"{" * 99)
    assert message in cli_here("annotate", folder / "audit", expect=2).stderr


def test_an_audit_without_images_leaves_none_and_names_no_page(folder):
    audited(folder, images=False)
    assert "--no-images" in cli_here("annotate", folder / "audit", expect=2).stderr
    assert "vct107 annotate" not in (folder / "audit/report.html").read_text()


def test_other_data_with_the_same_ids_does_not_get_the_labels(folder):
    label_by_eye(AuditService(folder / "audit"), "sample")
    for name in (SAMPLE_FILE, CHOSEN_FILE):
        (folder / "audit" / name).unlink()
    data = pd.read_csv(folder / "data.csv")
    data.assign(date=data["date"] - 10).to_csv(folder / "data.csv", index=False)
    with pytest.raises(InputError, match="of other data"):
        audited(folder)
