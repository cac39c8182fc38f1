import os
import shutil
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from support.sources import TURNED_HEIC
from vct107 import InputError
from vct107.sources.base import Request
from vct107.sources.folder import Folder
from vct107.sources.folder_dates import day_in_name


def make(top, *names):
    for name in names:
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).touch()


def read(root, path="photos"):
    return list(Folder(kind="folder", path=path).photos(Request(root)))


def paths(root, path="photos"):
    return [photo.path for photo in read(root, path)]


def test_folders_give_label_and_year_in_name_order(tmp_path):
    make(
        tmp_path / "photos",
        "dog/2011/a.jpg",
        "cat/2010/trip/a.PNG",
        "cat/2010/a.jpg",
        "cat/old/a",
        "cat/2012",
    )
    photos = read(tmp_path)
    assert [(photo.label, photo.uploaded, photo.path) for photo in photos] == [
        ("cat", "2010", "cat/2010/a.jpg"),
        ("cat", "2010", "cat/2010/trip/a.PNG"),
        ("cat", None, "cat/2012"),
        ("cat", None, "cat/old/a"),
        ("dog", "2011", "dog/2011/a.jpg"),
    ]
    assert len({photo.id for photo in photos}) == 5


def test_moving_the_workspace_changes_no_row(tmp_path):
    make(tmp_path / "here/photos", "cat/2010/a.jpg")
    before = read(tmp_path / "here")
    assert read(shutil.move(tmp_path / "here", tmp_path / "there")) == before


def test_clutter_is_passed_over_and_loose_files_are_counted(tmp_path, capsys):
    clutter = ["cat/2010/._a.jpg", "cat/2010/Thumbs.db", ".git/2010/a", "__MACOSX/cat/a", "$RECYCLE.BIN/a"]
    make(tmp_path / "photos", "cat/2010/a.jpg", "loose.jpg", ".DS_Store", *clutter)
    assert paths(tmp_path) == ["cat/2010/a.jpg"]
    assert "passed over 1 file " in capsys.readouterr().err


def test_what_a_workspace_makes_is_no_class(tmp_path):
    make(tmp_path / "a", "cat/2010/a.jpg", "vct107.toml", "store/cells/x", "release/data/x", "results/x")
    make(tmp_path / "b", "cat/2010/a.jpg", "work/vct107.toml", "work/store/x")
    assert paths(tmp_path / "a", ".") == paths(tmp_path / "b/work", "..") == ["cat/2010/a.jpg"]


def test_links_are_followed_but_never_in_circles(tmp_path):
    make(tmp_path, "photos/cat/2010/a.jpg", "elsewhere/2011/b.jpg")
    links = {
        "dog": "../elsewhere",
        "cat/2010/up": "../..",
        "cat/2010/gone": "nothing",
        "cat/2010/self": "self",
    }
    for name, target in links.items():
        (tmp_path / "photos" / name).symlink_to(target)
    found = {photo.path: photo.stamp is not None for photo in read(tmp_path)}
    assert found == {
        "cat/2010/a.jpg": True,
        "cat/2010/gone": False,
        "cat/2010/self": False,
        "dog/2011/b.jpg": True,
    }


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("007", "007"),
        ("2010", "2010"),
        ("a\\b", "a\\b"),
        ("[猫]*", "[猫]*"),
        (" cafe\u0301 ", "café"),
        (" ", " "),
    ],
)
def test_an_odd_name_is_a_label_and_its_file_is_still_found(tmp_path, name, label):
    make(tmp_path / "photos", f"{name}/2010/{name}.jpg")
    [photo] = read(tmp_path)
    assert photo.label == label
    assert (Folder(kind="folder", path="photos").base_folder(tmp_path) / photo.path).is_file()


def test_a_path_may_start_at_home_and_use_backslashes(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    make(tmp_path / "my/photos", "cat/2010/a.jpg")
    assert paths(tmp_path / "work", "~\\my\\photos\\") == ["cat/2010/a.jpg"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("photos/2010/cat/a.jpg", "are dates, such as .2010.*Put the class first"),
        ("photos/cat/a.jpg", "no image with a date.*cat/2010/a.jpg"),
        ("photos", 'kind = "manifest"'),
        ("pictures/cat/2010/a.jpg", "source.path.*does not exist"),
        (os.fsdecode(b"photos/cat/2010/caf\xe9.jpg"), "not UTF-8. Rename"),
    ],
    ids=["year first", "no year", "a file", "missing", "undecodable"],
)
def test_a_wrong_layout_is_refused_with_its_fix(tmp_path, name, message):
    make(tmp_path, name)
    with pytest.raises(InputError, match=message):
        read(tmp_path)


def test_a_folder_that_cannot_be_listed_is_named(tmp_path, monkeypatch):
    def refuse(folder):  # Permission bits would not stop a test that runs as root.
        raise PermissionError(13, "Permission denied", str(folder))

    make(tmp_path, "photos/cat/2010/a.jpg")
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", refuse)
        with pytest.raises(InputError, match="photos cannot be read: Permission denied"):
            read(tmp_path)


def test_a_class_where_the_workspace_writes_is_refused(tmp_path):
    make(tmp_path, "cat/2010/a.jpg", "results/2010/a.jpg")
    with pytest.raises(InputError, match="results looks like a class"):
        read(tmp_path, ".")


def test_the_stamp_follows_the_photos_and_not_the_workspace(tmp_path):
    make(tmp_path, "cat/2010/a.jpg", "dog/2010/a.jpg")
    os.utime(tmp_path / "cat/2010", (0, 0))
    source = Folder(kind="folder", path=".")
    stamps = [source.stamp(tmp_path)]
    for name in ("store/cells/a", "cat/2010/b.jpg", "cat/2011/a.jpg"):
        make(tmp_path, name)
        stamps.append(source.stamp(tmp_path))
    assert (stamps[0] == stamps[1], len(set(stamps))) == (True, 3)


def test_the_stamp_follows_names_and_sizes_at_any_depth_and_survives_a_copy(tmp_path):
    make(tmp_path / "a", "photos/café/2010/trip/a.jpg")
    make(tmp_path / "b", "photos/cafe\u0301/2010/trip/a.jpg")
    copy = tmp_path / "b/photos/cafe\u0301/2010/trip/a.jpg"
    os.utime(copy, (0, 0))
    copy.chmod(0o400)
    source = Folder(kind="folder", path="photos")
    assert source.stamp(tmp_path / "a") == source.stamp(tmp_path / "b")
    (tmp_path / "a/photos/café/2010/trip/a.jpg").write_bytes(b"more")
    assert source.stamp(tmp_path / "a") not in {source.stamp(tmp_path / "b"), None}
    assert source.stamp(tmp_path / "gone") is None


@pytest.mark.parametrize(
    ("path", "exif", "date", "basis"),
    [
        ("2011-05-02 Trip/a.jpg", None, "2011-05-02", "folder"),
        ("2019_06/b.jpg", None, "2019-06", "folder"),
        ("IMG_20250202_100000.jpg", None, "2025-02-02", "name"),
        ("2011/05/02/a.jpg", None, "2011-05-02", "folder"),
        ("2011/5/2/a.jpg", None, "2011-05-02", "folder"),
        ("2011/05-02/a.jpg", None, "2011-05-02", "folder"),
        ("2011/05 May/a.jpg", None, "2011-05", "folder"),
        ("site/2011/marathon/a.jpg", None, "2011", "folder"),
        ("2011/2011-05-02/edits/a.jpg", None, "2011-05-02", "folder"),
        ("20110502/a.jpg", None, "2011-05-02", "folder"),
        ("Paris, September 2011/a.jpg", None, "2011-09", "folder"),
        ("2 May 2011/a.jpg", None, "2011-05-02", "folder"),
        ("23.05.2011/a.jpg", None, "2011-05-23", "folder"),
        ("02.05.2011/a.jpg", None, "2011", "folder"),
        ("Photos from 2011/a.jpg", None, "2011", "folder"),
        ("1650/a.jpg", None, "1650", "folder"),
        *[(f"{name}/a.jpg", None, None, None) for name in ("2011-2013", "1920x1080", "100CANON", "x/2048")],
        ("a.jpg", "2011:12:31 23:59:59", "2011-12-31", "exif"),
        ("a.jpg", "2019:01:01 24:04:20", "2019-01-01", "exif"),
        ("IMG_20250202_100000.jpg", "2011:05:02 10:00:00", "2011-05-02", "exif"),
        ("IMG_20250202_100000.jpg", "0000:00:00 00:00:00", "2025-02-02", "name"),
        ("IMG_20250202_100000.jpg", "1970:01:01 00:00:07", "2025-02-02", "name"),
        ("2011/a.jpg", "2011:05:02 10:00:00", "2011-05-02", "exif"),
        ("2011/a.jpg", "2020:05:02 10:00:00", "2011", "folder"),
        ("2011_06/a.jpg", "2011:05:02 10:00:00", "2011-06", "folder"),
        ("2011/IMG_20110502_100000.jpg", "2020:05:02 10:00:00", "2011-05-02", "name"),
        ("2011/2012-01-01 party/a.jpg", None, "2011", "folder"),
        ("Room 2011/a.jpg", "2020:05:02 10:00:00", "2020-05-02", "exif"),
        ("2011/1/a.jpg", "2011:05:02 10:00:00", "2011-05-02", "exif"),
    ],
)
def test_the_date_comes_from_folders_then_exif_then_the_name(tmp_path, path, exif, date, basis):
    make(tmp_path / "photos", f"tram/{path}", "bus/2010/a.jpg")
    if exif:
        tags = Image.Exif()
        tags.get_ifd(0x8769)[0x9003] = exif
        Image.new("RGB", (8, 8)).save(tmp_path / "photos/tram" / path, exif=tags.tobytes())
    _, photo = read(tmp_path)
    assert (photo.label, photo.uploaded, photo.date_basis) == ("tram", date, basis)


NAMES = [
    *["IMG_%Y%m%d_%H%M%S.jpg", "PXL_%Y%m%d_%H%M%S123.MP.jpg", "IMG-%Y%m%d-WA0001.jpeg", "%Y%m%d%H%M%S.jpg"],
    *["Screenshot %Y-%m-%d at %H.%M.%S.png", "IMG%Y%m%d%H%M%S.jpg", "cam3_%Y%m%dT%H%M%SZ.jpg"],
    *["signal-%Y-%m-%d-%H%M%S.jpg", "%Y_%m_%d_0001.jpg", "Photo %d %b %Y.jpg", "%Y%m%d_%H%M%S(1).jpg"],
]


@given(st.datetimes(datetime(1990, 1, 1), datetime(2025, 1, 1)))  # noqa: DTZ001
def test_the_names_that_cameras_give_hold_their_day(moment):
    assert {day_in_name(moment.strftime(name)) for name in NAMES} == {moment.date().isoformat()}


@pytest.mark.parametrize(
    "name",
    [
        *["IMG_2019.jpg", "DSC02011.JPG", "IMG_2019-06.jpg", "2011.jpg", "P20110502.jpg", "n02011050_2.jpg"],
        *[
            "20110502123_f52e8ee070_n.jpg",
            "20110502_f52e8ee070.jpg",
            "a3f20110502bc9.jpg",
            "201105021230.jpg",
        ],
        *["20110502-1a2b-4c3d-8e4f-0123456789ab.png", "IMG_20111340_100000.jpg", "20990101.jpg"],
    ],
)
def test_a_counter_or_an_id_is_no_date(name):
    assert day_in_name(name) is None


def test_a_phones_folder_keeps_its_heic_and_rejects_sidecars_and_videos(tmp_path):
    make(tmp_path / "photos", "cat/IMG_1.AAE", "cat/IMG_1.HEIC.xmp", "cat/IMG_1.MOV")
    shutil.copy(TURNED_HEIC, tmp_path / "photos/cat/IMG_1.HEIC")
    os.mkfifo(tmp_path / "photos/cat/pipe.jpg")
    assert {photo.path[4:]: photo.fault or photo.uploaded for photo in read(tmp_path)} == {
        "IMG_1.HEIC": "2024-07-31",
        "pipe.jpg": None,
    } | dict.fromkeys(["IMG_1.AAE", "IMG_1.HEIC.xmp", "IMG_1.MOV"], "not_a_picture")


def test_folders_that_differ_in_case_are_one_class(tmp_path):
    make(tmp_path / "photos", "Tram/2010/a.jpg", "Tram/2010/b.jpg", "tram/2011/a.jpg")
    assert [photo.label for photo in read(tmp_path)] == ["Tram"] * 3


def test_outer_folders_are_splits_only_if_all_are_and_classes_are_inside(tmp_path):
    make(tmp_path / "split", "train/cat/2010/a.jpg", "val/cat/2010/b.jpg")
    make(tmp_path / "classes", "train/2010/a.jpg", "test/2010/b.jpg")
    make(tmp_path / "vehicles", "train/old/2010/a.jpg", "bus/old/2010/b.jpg")
    make(tmp_path / "words", "seg_train/cat/2010/a.jpg", "seg_test/cat/2010/b.jpg")
    make(tmp_path / "trains", "steam train/old/2010/a.jpg", "freight train/old/2010/b.jpg")
    found = {top.name: [(p.label, p.released_side) for p in read(top, ".")] for top in tmp_path.iterdir()}
    assert found == {
        "split": [("cat", "train"), ("cat", "test")],
        "classes": [("test", None), ("train", None)],
        "vehicles": [("bus", None), ("train", None)],
        "words": [("cat", "test"), ("cat", "train")],
        "trains": [("freight train", None), ("steam train", None)],
    }


def test_a_folder_that_exif_contradicts_dates_its_images_and_is_named(tmp_path, capsys):
    for folder in ("Backup 2025-01-15", "1001", "2024-07-01 Trip"):
        (tmp_path / "photos" / "cat" / folder).mkdir(parents=True)
        shutil.copy(TURNED_HEIC, tmp_path / "photos" / "cat" / folder)  # It is of 31 July 2024.
    photos = Folder(kind="folder", path="photos").photos(request := Request(tmp_path))
    assert [photo.uploaded for photo in photos] == ["1001", "2024-07-01", "2025-01-15"]
    assert request.notes == ["For 2 images, EXIF contradicts the folder, whose date was taken."]
    assert "cat/1001, cat/Backup 2025-01-15." in capsys.readouterr().err


def test_a_stray_folder_beside_splits_that_are_named_by_a_word_is_refused(tmp_path):
    make(tmp_path / "photos", "seg_train/cat/2010/a.jpg", "seg_test/cat/2010/b.jpg", "seg_pred/c.jpg")
    with pytest.raises(InputError, match="and beside them 'seg_pred'"):
        read(tmp_path)


def test_a_split_is_never_taken_for_a_class(tmp_path):
    make(tmp_path / "photos", "train/cat/2010/a.jpg", "train/dog/2010/a.jpg")
    assert [(photo.label, photo.released_side) for photo in read(tmp_path)] == [("cat", None), ("dog", None)]
    make(tmp_path / "photos", "test/cat/2010/a.jpg", "unlabeled/2010/a.jpg")
    with pytest.raises(InputError, match="holds splits, such as 'test', and beside them 'unlabeled'"):
        read(tmp_path)
