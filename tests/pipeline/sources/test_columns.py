"""What the columns of a table mean, and what its rows become."""

import json
import os
import tomllib
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.workspaces import write_recipe
from vct107 import InputError
from vct107.sources import local_files
from vct107.sources.base import Request, id_of
from vct107.sources.manifest import Manifest
from vct107.store.tombstones import Tombstones
from vct107.workspace.recipe import read_recipe

OURS = "label,uploaded,path"


def read(folder, *lines, request=None, **options):
    (folder / "m.csv").write_text("\n".join(lines), encoding=options.get("encoding", "utf-8"))
    return list(Manifest(kind="manifest", path="m.csv", **options).photos(request or Request(folder)))


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("file_name,date,label", "a.jpg,2010-04-03,cat"),
        ("SourceFile,DateTimeOriginal,label", "a.jpg,2010:04:03 00:00:00,cat"),
        ("Image Path,Timestamp (UTC),Class", "a.jpg,1270252800,cat"),
        ("image,EXIF:CreateDate,category_id,category", "a.jpg,2010-04-03,7,cat"),
        ("path,image,uploaded,date,timestamp,label,class", "a.jpg,x,2010-04-03,1999,1998,cat,y"),
        ("filename,image,date,time,year,species", "a.jpg,17,2010-04-03,12:30,2010,cat"),
        (
            "SourceFile,FileName,FileModifyDate,ModifyDate,CreateDate,DateTimeOriginal,class",
            "a.jpg,x,2020,2019,2018,2010-04-03,cat",
        ),
    ],
)
def test_usual_names_are_understood_and_ours_win(tmp_path, header, row):
    [photo] = read(tmp_path, header, row)
    assert (photo.label, photo.uploaded, photo.path) == ("cat", "2010-04-03", "a.jpg")


@pytest.mark.parametrize(
    ("header", "row", "columns"),
    [
        ("path,label,date,timestamp", "a.jpg,cat,2010,2011", {"uploaded": "date"}),
        ("path,label,date,year", "a.jpg,cat,2010,1993", {"uploaded": "date"}),
        ("path,class,species,date", "a.jpg,Mammalia,cat,2010", {"label": "class"}),
        ("path,label,date,author,artist", "a.jpg,cat,2010,a,b", {"owner": "author"}),
        (f"{OURS},author,artist", "cat,2010,a.jpg,a,b", {"owner": "author"}),
        (f"{OURS},subset,partition", "cat,2010,a.jpg,train,test", {"split": "subset"}),
        ("path,label,FileModifyDate", "a.jpg,cat,2010", {"uploaded": "..."}),
        ("Bild,Art,Tag", "a.jpg,cat,2010", {"label": "...", "uploaded": "...", "path": "..."}),
    ],
)
def test_an_unclear_role_shows_the_lines_to_write(tmp_path, header, row, columns):
    with pytest.raises(InputError) as error:
        read(tmp_path, header, row)
    assert tomllib.loads(str(error.value).split("\n", 1)[1]) == {"source": {"columns": columns}}


def test_the_recipe_names_shares_and_turns_off_columns(tmp_path):
    columns = {"label": "art", "uploaded": "Tag", "id": "file", "split": "Teil", "owner": ""}
    [photo] = read(
        tmp_path, "Fotos, 2020", "file,Art,Tag,Teil,label,author", "a,cat,2010,test,x,y", columns=columns
    )
    assert (*photo[:4], photo.released_side, photo.owner) == ("cat", "a", "2010", "a", "test", None)
    assert json.loads(photo.other_columns) == {"label": "x", "author": "y"}
    with pytest.raises(
        InputError, match=r"source.columns.owner: no column is 'who' \(found: label, uploaded"
    ):
        read(tmp_path, OURS, "cat,2010,a", columns={"owner": "who"})


def test_a_mapping_the_wrong_way_round_is_refused_in_the_recipe(tmp_path):
    write_recipe(tmp_path, source={"kind": "manifest", "path": "m.csv", "columns": {"date": "uploaded"}})
    with pytest.raises(InputError, match=r"source.columns.date: unknown key. Write our name first"):
        read_recipe(tmp_path / "vct107.toml")


def test_a_table_with_our_names_needs_no_other_location_id_or_split(tmp_path, capsys):
    [photo] = read(
        tmp_path, "label,uploaded,url,file_name,image_id,photo_id,set", "a,2010,http://h/a,a.jpg,x,y,B"
    )
    [bare] = read(tmp_path, "label,uploaded,url", "a,2010,http://h/a")
    assert (photo.path, photo.url, photo.id, photo.released_side) == (None, "http://h/a", bare.id, None)
    assert list(json.loads(photo.other_columns)) == ["file_name", "image_id", "photo_id", "set"]
    assert 'path = "file_name"' in capsys.readouterr().err


def test_a_workspace_of_format_1_keeps_its_classes_owners_and_ids(tmp_path):
    lines = [
        f"{OURS},author,artist,split,id",
        "Tram,2010,a,me,you,fold 1,1.01E+10",
        "tram,2010,b,me,you,test,1.01E+10",
    ]
    photos = read(tmp_path, *lines, request=Request(tmp_path, from_format_1=True))
    assert [(p.label, p.id, p.owner, p.released_side) for p in photos] == [
        ("Tram", "1.01E+10", None, None),
        ("tram", "1.01E+10", None, "test"),
    ]


def test_a_path_column_may_hold_urls(tmp_path):
    photos = read(tmp_path, "label,date,image", "a,2010,https://h/a.jpg", "a,2010,b.jpg")
    assert [(photo.path, photo.url) for photo in photos] == [(None, "https://h/a.jpg"), ("b.jpg", None)]
    with pytest.raises(InputError, match="line 2: image and url hold different URLs"):
        read(tmp_path, "label,date,image,url", "a,2010,https://h/a.jpg,https://h/page")


def test_other_columns_keep_their_headings_and_text_but_no_huge_cell(tmp_path):
    header = f"{OURS},Camera,Site ID,note,note,mask,"
    full, bare = read(tmp_path, header, f"a,2010,a,Nikon,007,é,NA,{'1 ' * 100_000},", "a,2010,b,,,,,,")
    assert json.loads(full.other_columns) == {
        "Camera": "Nikon",
        "Site ID": "007",
        "note": "é",
        "note.1": "NA",
    }
    assert (full.owner, bare.other_columns) == (None, None)


@pytest.mark.parametrize(
    ("splits", "sides", "note"),
    [
        (["Train", "TESTING", "", "training set"], ["train", "test", None, "train"], ""),
        (["train", "val", "test"], ["train", "train", "test"], "validation images are in the training set"),
        (["train", "validation"], ["train", "test"], "validation images are the test set"),
    ],
)
def test_a_split_column_gives_sides(tmp_path, splits, sides, note):
    request = Request(tmp_path)
    photos = read(tmp_path, f"{OURS},split", *(f"a,2010,a,{split}" for split in splits), request=request)
    assert [photo.released_side for photo in photos] == sides
    assert [note in each for each in request.notes] == ([True] if note else [])


def test_an_unknown_split_is_refused_with_its_line(tmp_path):
    lines = [f"{OURS},split", "a,2010,a,train", "a,2010,b,2"]
    with pytest.raises(InputError, match=r'(?s)line 3: the split \'2\' is not train.*split = ""'):
        read(tmp_path, *lines)
    assert [photo.released_side for photo in read(tmp_path, *lines, columns={"split": ""})] == [None, None]


def test_a_column_that_is_mostly_splits_is_not_dropped_over_one_value(tmp_path):
    with pytest.raises(InputError, match="line 4: the split 'trian' is not train"):
        read(tmp_path, f"{OURS},subset", "a,2010,a,train", "a,2010,b,test", "a,2010,c,trian")


@pytest.mark.parametrize("heading", ["owner", "photographer_id", "Author Name"])
def test_an_owner_has_one_spelling(tmp_path, heading):
    owners = ["Ann Lee", "17", "ann lee", "Ann  Lee", "17.0", "a", "A"]
    lines = [f"{OURS},{heading}", *(f"cat,2010,{row}.jpg,{owner}" for row, owner in enumerate(owners))]
    settled = ["Ann Lee", "17", "Ann Lee", "Ann Lee", "17", "a", "A"]
    assert [photo.owner for photo in read(tmp_path, *lines)] == settled
    of_format_1 = read(tmp_path, *lines, request=Request(tmp_path, from_format_1=True))
    assert [photo.owner for photo in of_format_1] == (owners if heading == "owner" else [None] * 7)


def test_an_empty_column_of_owners_does_not_hide_a_filled_one(tmp_path):
    lines = [f"{OURS},Artist,user_id", "a,2010,a,-,", "a,2010,b,,ann"]
    with pytest.raises(InputError, match=r'(?s)Artist. is empty.*owner = "user_id"'):
        read(tmp_path, *lines)
    assert [photo.owner for photo in read(tmp_path, *lines, columns={"owner": "user_id"})] == [None, "ann"]
    assert [photo.owner for photo in read(tmp_path, *lines[:2])] == [None]


def test_a_removed_owner_stays_removed_when_another_spelling_comes_first(tmp_path):
    request = Request(tmp_path, tombstones=Tombstones().adding(owner=["Ann Lee"]))
    photos = read(tmp_path, f"{OURS},owner", "a,2011,b,ann lee", "a,2010,a,Ann Lee", request=request)
    assert [request.tombstones.cover({"owner": photo.owner}) for photo in photos] == [True, True]


def test_a_few_unreadable_dates_reject_their_rows_and_most_stop_the_build(tmp_path):
    good = ["a,2019:01:01 24:04:20,a", "a,2019:01:02 00:00:00,b"]
    photos = read(tmp_path, "label,date,path", *good, "a,soon,c", "a,,d")
    assert [photo.fault or photo.uploaded for photo in photos] == [
        "2019-01-01",
        "2019-01-02",
        "bad_date",
        None,
    ]
    assert photos[2].detail.startswith("line 4: date is 'soon'")
    with pytest.raises(InputError, match=r"line 4: date is 'soon'.*3 of 5 dates cannot be read"):
        read(tmp_path, "label,date,path", *good, *["a,soon,c"] * 3)


def test_months_lost_to_an_open_order_are_noted_and_a_wrong_order_is_refused(tmp_path):
    request = Request(tmp_path)
    photos = read(tmp_path, OURS, "a,03/04/2010,a", "a,05/05/2010,b", "a,2011,c", request=request)
    assert [photo.uploaded for photo in photos] == ["2010", "2010-05-05", "2011"]
    [note] = request.notes
    assert ("1 date " in note, "source.date_order" in note, str(tmp_path) in note) == (True, True, False)
    with pytest.raises(InputError, match=r"line 4: .*not in the order dmy"):
        read(tmp_path, OURS, "a,03/04/2010,a", "a,03/05/2010,b", "a,03/25/2010,c", date_order="dmy")


@pytest.mark.parametrize(("given_id", "kept", "cause"), [("1.01404E+10", 0, "rounded"), ("7", 1, "earlier")])
def test_distinct_files_under_one_id_all_stay(tmp_path, given_id, kept, cause):
    request = Request(tmp_path)
    lines = [f"a,2010,{name},{given_id}" for name in ("0", "1", "2", "3", "4", "5", "./0")]
    ids = [photo.id for photo in read(tmp_path, f"{OURS},id", *lines, request=request)]
    assert (len(set(ids)), ids[6], ids[5]) == (6, ids[0], id_of("5"))
    assert (ids[:6].count(given_id), cause in request.notes[0]) == (kept, True)


def test_only_our_own_id_may_name_a_photo_under_two_labels(tmp_path):
    rows = ["cat,2010,cat/1.jpg,1", "dog,2010,dog/1.jpg,1"]
    assert [photo.id for photo in read(tmp_path, f"{OURS},id", *rows)] == ["1", "1"]
    assert [photo.id for photo in read(tmp_path, f"{OURS},image_id", *rows)] == ["1", id_of("dog/1.jpg")]


@pytest.mark.parametrize(
    ("labels", "listed", "classes"),
    [
        (["Tram", "tram", "TRAM", "Tram"], [], ["Tram"] * 4),
        (["T-shirt", "t-shirt"], [], ["t-shirt"] * 2),
        (["Tram", "Tram", "tram"], ["TRAM"], ["TRAM"] * 3),
        (["Tram", "tram"], ["Tram", "tram"], ["Tram", "tram"]),
        (["a", "A", "letter_b", "letter_B"], [], ["a", "A", "letter_b", "letter_B"]),
    ],
)
def test_labels_that_differ_in_case_are_joined_or_pointed_out(tmp_path, capsys, labels, listed, classes):
    request = Request(tmp_path, searches=dict.fromkeys(listed, ""))
    photos = read(tmp_path, OURS, *(f"{label},2010,a" for label in labels), request=request)
    assert [photo.label for photo in photos] == classes
    said = capsys.readouterr().err + "".join(request.notes)
    assert all(repr(label) in said for label in labels)


@settings(max_examples=25)
@given(st.permutations(["Tram", "tram", "TRAM", "Bus", "bus", "Bus"]))
def test_the_order_of_rows_does_not_choose_a_spelling(tmp_path_factory, labels):
    photos = read(tmp_path_factory.getbasetemp(), OURS, *(f"{label},2010,a" for label in labels))
    assert {photo.label for photo in photos} == {"tram", "Bus"}


@settings(max_examples=16)
@given(st.lists(st.sampled_from(["NFC", "NFD"]), min_size=4, max_size=4))
def test_accents_are_found_in_either_form_in_each_part_of_a_path(tmp_path_factory, forms):
    root = tmp_path_factory.mktemp("accents")
    folder, file, listed_folder, listed_file = map(unicodedata.normalize, forms, ["café", "é.jpg"] * 2)
    (root / folder).mkdir()
    (root / folder / file).write_bytes(b"image")
    [photo] = read(root, OURS, f"a,2010,{listed_folder}/{listed_file}")
    assert photo.stamp.startswith("5:")
    assert Manifest(kind="manifest", path="m.csv").read_image(root, photo.path, 1) == b"image"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_the_recipe_may_name_another_encoding(tmp_path, encoding):
    assert read(tmp_path, OURS, "crème,2010,a", encoding=encoding)[0].label == "crème"


@pytest.mark.parametrize("is_large", [False, True])
def test_the_stamp_follows_the_tables_content_alone(tmp_path, monkeypatch, is_large):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    if is_large:
        monkeypatch.setattr(local_files, "_HASHED_AT_ONCE_BYTES", 0)
    source, file = Manifest(kind="manifest", path="m.csv"), tmp_path / "m.csv"
    assert source.stamp(tmp_path) is None
    file.write_text("one")
    first = source.stamp(tmp_path)
    os.utime(file, (0, 0))
    file.chmod(0o600)
    assert source.stamp(tmp_path) == source.stamp(tmp_path) == first
    file.write_text("two")
    assert source.stamp(tmp_path) not in {first, None}
