"""Classifiers that were made elsewhere give the probabilities that their own libraries give."""

import argparse
import csv
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
import timm
import torch
import transformers
from PIL import Image
from safetensors.torch import save_file
from torch import nn

from support.classifiers import NAMES, TIMM_INPUT, save_plain_onnx, save_vit_classifier, timm_classifier
from support.workspaces import SMALL_MODEL, released
from vct107 import InputError, Workspace
from vct107_bench import finetune, fit, load_model, predict


@pytest.fixture(scope="module")
def paths(colours):
    return sorted(colours.glob("*/*.png"))[::3]  # More than a batch.


@pytest.fixture(scope="module")
def vit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vit")
    return folder, *save_vit_classifier(folder)


def plain(module, transform, paths):
    with torch.no_grad():
        output = module(torch.stack([transform(Image.open(path)) for path in paths]))
    return getattr(output, "logits", output).softmax(dim=1).numpy()


def check(classifier, expected, paths, labels=NAMES):
    assert np.ptp(expected, axis=0).max() > 0.01  # The images tell a wrong preprocessing from the right one.
    np.testing.assert_allclose(classifier.predict_proba(paths), expected, atol=1e-5)
    assert classifier.labels == labels
    assert classifier.predict_proba([]).shape == (0, len(labels))


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_transformers_classifier_opens_as_a_folder_a_file_and_a_module(vit, paths):
    folder, model, processor = vit
    expected = plain(model, lambda image: processor(image, return_tensors="pt").pixel_values[0], paths)
    loaded = transformers.AutoModelForImageClassification.from_pretrained(folder)
    pipeline = transformers.pipeline("image-classification", model, image_processor=processor, device="cpu")
    for given in (folder, str(folder / "model.safetensors"), loaded, (model, processor), pipeline):
        check(load_model(given), expected, paths)
    check(load_model(folder, classes="a,b,c"), expected, paths, ["a", "b", "c"])
    with pytest.raises(InputError, match="3 outputs, for 2 classes"):
        load_model(folder, classes="a,b")


@pytest.mark.parametrize("is_safetensors", [True, False])
def test_a_folder_of_timm_opens_with_its_names(is_safetensors, paths, tmp_path):
    (model, transform), folder = timm_classifier(), tmp_path / "run #1"
    timm.models.save_for_hf(model, folder, {"label_names": NAMES}, safe_serialization=is_safetensors)
    check(load_model(folder), plain(model, transform, paths), paths)


def test_a_checkpoint_of_timms_train_script_opens_with_its_moving_average(paths, tmp_path):
    (model, transform), untrained = timm_classifier(), timm.create_model("test_convnext", num_classes=3)
    args = argparse.Namespace(model="test_convnext", num_classes=3, class_map="", **TIMM_INPUT)
    optimizer = torch.optim.SGD(untrained.parameters())
    saver = timm.utils.CheckpointSaver(
        untrained, optimizer, args, model_ema=model, checkpoint_dir=str(tmp_path)
    )
    saver.save_checkpoint(0, metric=1.0)
    expected = plain(model, transform, paths)
    check(load_model(tmp_path / "model_best.pth.tar"), expected, paths, ["LABEL_0", "LABEL_1", "LABEL_2"])
    args.class_map = "classes.txt"
    saver.save_checkpoint(1, metric=0.0)
    with pytest.raises(InputError, match=r"class map classes\.txt.*--classes"):
        load_model(tmp_path / "last.pth.tar")


def test_bare_weights_are_refused_with_the_lines_that_make_a_folder_of_them(paths, tmp_path):
    model, file = timm_classifier()[0], tmp_path / "best.safetensors"
    save_file(model.state_dict(), file)
    with pytest.raises(InputError, match="does not name their architecture") as refusal:
        load_model(file)
    code = "\n".join(line.strip() for line in str(refusal.value).splitlines() if line.startswith(" "))
    names = {"ARCHITECTURE": "test_convnext", "NAMES": NAMES, "FILE": file, "FOLDER": tmp_path / "saved"}
    exec(code, {"timm": timm} | names)
    assert load_model(tmp_path / "saved").labels == NAMES


def test_a_hub_classifier_of_timm_has_imagenets_names(paths):
    name = "timm/resnet18.a1_in1k"
    classifier, model = load_model(name), timm.create_model(f"hf-hub:{name}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    np.testing.assert_allclose(
        classifier.predict_proba(paths[:2]), plain(model, transform, paths[:2]), atol=1e-5
    )
    assert classifier.labels[281] == "tabby, tabby cat"


def test_settings_that_are_missing_are_not_filled_in(vit, tmp_path):
    (shutil.copytree(vit[0], tmp_path / "vit") / "preprocessor_config.json").unlink()
    with pytest.raises(InputError, match="does not say how to preprocess"):
        load_model(tmp_path / "vit")
    file = save_plain_onnx(small_network(), tmp_path / "net.onnx", (1, 3, 32, 32))
    (tmp_path / "config.json").write_text(json.dumps({"pretrained_cfg": TIMM_INPUT | {"crop_pct": None}}))
    with pytest.raises(InputError, match="has no crop_pct"):
        load_model(file)


def test_a_model_of_one_channel_is_given_grey_images(paths, tmp_path):
    model = timm.create_model("test_convnext", num_classes=3, in_chans=1)
    timm.models.save_for_hf(model, tmp_path)
    grey = [Image.open(path).convert("L") for path in paths[:2]]
    for given in (model, tmp_path):
        np.testing.assert_allclose(
            load_model(given).predict_proba(paths[:2]), load_model(model).predict_proba(grey), atol=1e-6
        )


def test_a_backbone_gets_no_random_head(tiny, tmp_path):
    headless = timm_classifier(0)[0]
    timm.models.save_for_hf(headless, tmp_path)
    for backbone in (SMALL_MODEL, tiny, tmp_path, headless):
        with pytest.raises(InputError, match="backbone without a trained head"):
            load_model(backbone)
    edit_json(tmp_path / "config.json", num_classes=3, model_args={})
    with pytest.raises(InputError, match=r"do not fit its architecture.*head\.fc"):
        load_model(tmp_path)


def test_a_module_is_run_as_a_copy_in_evaluation_mode(paths):
    model, transform = timm_classifier()
    expected, noisy = (
        plain(model, transform, paths),
        nn.Sequential(model, nn.Dropout(), nn.Softmax(1)).train(),
    )
    classifier = load_model((noisy, transform), classes=NAMES)
    check(classifier, expected, paths)
    check(load_model(model, classes=NAMES), expected, paths)
    assert (noisy.training, classifier.fingerprint) == (True, None)
    with pytest.raises(InputError, match="needs its transform"):
        load_model(noisy)
    with pytest.raises(InputError, match="does not run on a preprocessed image"):
        load_model(noisy, transform=lambda image: torch.zeros(5))


def test_a_function_sees_only_the_users_images_and_may_give_zeros(paths):
    seen = []

    def function(images):
        seen.extend(images)
        return [[0, 0.25, 0.75] for _ in images]

    classifier = load_model(function)
    np.testing.assert_allclose(classifier.predict_proba(paths)[-1], [0, 0.25, 0.75], atol=1e-12)
    assert (classifier.labels, len(seen)) == (["LABEL_0", "LABEL_1", "LABEL_2"], len(paths))
    assert load_model(function).labels == classifier.labels
    assert load_model(classifier, classes=NAMES).predict(paths[:1]) == ["dog"]
    assert classifier.predict(paths[:1]) == ["LABEL_2"]
    assert (classifier.has_learned(["ab" * 32]).tolist(), classifier.learned_periods) == ([False], [])


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ([[2.0, -1.0]], "return their softmax"),
        ([[0, 0]], "0 for every class"),
        ([[np.nan, 1]], "NaN"),
        ([0.3], r"shape \(1,\)"),
        ([[0.5, 0.5]] * 2, r"For 1 image, it gave the shape \(2, 2\)"),
        (["cat"], "of something else"),
        (None, "a row for each image"),
        ([[0.2, 0.3, 0.5]], "3 outputs, for 2 classes"),
    ],
)
def test_a_function_that_gives_no_probabilities_is_told_so(output, message, paths):
    with pytest.raises(InputError, match=message):
        load_model(lambda images: output, classes="a,b").predict(paths[:1])


class ChannelsFirst(nn.Module):
    def forward(self, pixels):
        return pixels.permute(0, 3, 1, 2)


def small_network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(3, 4, 16, 16), nn.ReLU(), nn.Flatten(), nn.Linear(16, 3)).eval()


@pytest.mark.parametrize(
    ("before", "after", "shape", "is_dynamic"),
    [
        (nn.Identity(), nn.Identity(), (1, 3, 32, 32), False),
        (nn.Identity(), nn.Softmax(1), (7, 3, 32, 32), False),
        (nn.Identity(), nn.LogSoftmax(1), (1, 3, 32, 32), True),
        (ChannelsFirst(), nn.Softmax(1), (1, 32, 32, 3), True),
    ],
)
def test_a_plain_onnx_file_needs_its_preprocessing(before, after, shape, is_dynamic, paths, tmp_path):
    network, transform = small_network(), timm.data.create_transform(**TIMM_INPUT)
    file = save_plain_onnx(nn.Sequential(before, network, after), tmp_path / "net.onnx", shape, is_dynamic)
    with pytest.raises(InputError, match="does not say how to preprocess") as refusal:
        load_model(file)
    expected = plain(network, transform, paths)
    check(load_model(file, transform=transform, classes=NAMES), expected, paths)
    (tmp_path / "config.json").write_text(str(refusal.value).splitlines()[1])
    with pytest.raises(InputError, match="does not run on a preprocessed image"):  # That example has 224 px.
        load_model(file)
    edit_json(tmp_path / "config.json", pretrained_cfg=TIMM_INPUT, label_names=NAMES)
    check(load_model(tmp_path), expected, paths)


def test_an_onnx_file_takes_the_settings_of_transformers_beside_it(vit, paths, tmp_path):
    (folder, _, processor), network = vit, small_network()
    (shutil.copytree(folder, tmp_path / "vit") / "onnx").mkdir()
    file = save_plain_onnx(network, tmp_path / "vit" / "onnx" / "model.onnx", (1, 3, 32, 32))
    expected = plain(network, lambda image: processor(image, return_tensors="pt").pixel_values[0], paths)
    check(first := load_model(file), expected, paths)
    assert first.fingerprint == load_model(file, classes="a,b,c").fingerprint is not None
    edit_json(tmp_path / "vit" / "preprocessor_config.json", image_mean=[0, 0, 0])
    assert load_model(file).fingerprint != first.fingerprint


@pytest.mark.parametrize("location", ["../secret.data", "{folder}/secret.data", "link.data"])
def test_onnx_data_is_read_beside_the_file_and_nowhere_else(location, tmp_path):
    (folder := tmp_path / "model").mkdir()
    file = save_plain_onnx(small_network(), folder / "net.onnx", (1, 3, 32, 32))
    (folder / "config.json").write_text(json.dumps({"pretrained_cfg": TIMM_INPUT}))
    onnx.save(onnx.load(file), file, save_as_external_data=True, location="net.data")
    fingerprint = load_model(file).fingerprint
    (folder / "net.data").write_bytes(bytes((folder / "net.data").stat().st_size))
    assert load_model(file).fingerprint != fingerprint
    (folder / "link.data").symlink_to((folder / "net.data").rename(tmp_path / "secret.data"))
    with pytest.raises(InputError, match="not beside it"):
        load_model(file)
    graph = onnx.load(file, load_external_data=False)
    graph.graph.initializer[0].external_data[0].value = location.format(folder=tmp_path)
    file.write_bytes(graph.SerializeToString())
    with pytest.raises(InputError, match="outside its folder"):
        load_model(file)


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_no_code_in_a_models_folder_is_run(vit, tmp_path):
    marker, folders = tmp_path / "ran", [tmp_path / name for name in ("a", "b", "c", "d", "e", "f")]
    code = f"import os; os.mkdir({str(marker)!r})"
    for folder in folders[:4]:
        (shutil.copytree(vit[0], folder) / "own.py").write_text(code)
    edit_json(folders[0] / "config.json", auto_map={"AutoModelForImageClassification": "own.Model"})
    edit_json(folders[1] / "preprocessor_config.json", auto_map={"AutoImageProcessor": "own.Processor"})
    edit_json(folders[2] / "config.json", attn_implementation=str(folders[2]))
    (folders[3] / "model.safetensors").unlink()
    for folder in folders[4:]:
        timm.models.save_for_hf(timm_classifier()[0], folder)
    for file in (folders[3] / "pytorch_model.bin", folders[4] / "pytorch_model.bin", tmp_path / "last.pth"):
        torch.save({"weight": MakesAFolder(marker)}, file)
    edit_json(folders[5] / "config.json", model_args={"checkpoint_path": str(tmp_path / "last.pth")})
    messages = ["code of its own"] * 3 + [
        "holds no image model",
        "could run code",
        "checkpoint_path",
        "could run",
    ]
    for model, message in zip([*folders, tmp_path / "last.pth"], messages, strict=True):
        with pytest.raises(InputError, match=message):
            load_model(model)
    assert not marker.exists()


@pytest.mark.parametrize("name", ["net.onnx", "net.pth", "net.safetensors", "net.txt"])
@pytest.mark.parametrize("content", [b"", b"version https://git-lfs.example/spec/v1\n"])
def test_a_file_that_is_no_model_is_named(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        load_model(tmp_path / name, transform=None if name == "net.txt" else np.asarray)


def test_a_fit_model_knows_what_it_learned_and_scores_embeddings_without_its_backbone(reference, tmp_path):
    classifier = load_model(fit(reference, tmp_path / "model.pt", period="2008").path)
    rows, workspace = released(reference), Workspace.open(reference)
    is_learned = [(row["period"], row["split"]) == ("2008", "train") for row in rows]
    assert classifier.has_learned([row["sha256"] for row in rows]).tolist() == is_learned
    assert (classifier.learned_periods, classifier.encoder_spec.model) == (["2008"], SMALL_MODEL)
    predicted = classifier.scores_of_embeddings(workspace.embeddings(period="2008")).argmax(axis=1)
    assert (
        np.mean(np.array(classifier.labels)[predicted] == workspace.to_pandas(period="2008")["label"]) > 0.9
    )
    assert "encoder" not in vars(classifier)
    with pytest.raises(InputError, match="another backbone"):
        classifier.scores_of_embeddings(np.ones((1, 5), np.float32))
    assert load_model(fit(reference, tmp_path / "model.pt").path).fingerprint != classifier.fingerprint


def test_an_adapter_knows_what_it_learned(reference, tiny, tmp_path):
    folder = finetune(reference, model=tiny, budget=800, epochs=1, out=tmp_path / "adapter").path
    classifier, rows = load_model(folder), released(reference)
    is_learned = classifier.has_learned([row["sha256"] for row in rows])
    assert {row["split"] for row, learned in zip(rows, is_learned, strict=True) if learned} == {"train"}
    assert is_learned.sum() >= 0.7 * sum(row["split"] == "train" for row in rows)  # The rest validates.
    assert classifier.learned_periods == ["2008", "2021"]
    assert classifier.learned_until == max(row["uploaded"] for row in rows)[: len("2021-01")]
    (folder / "learned.hashes").write_bytes(b"")
    with pytest.raises(InputError, match=r"learned\.hashes is missing or damaged"):
        load_model(folder)


def test_predict_gives_probabilities_and_none_for_a_file_that_is_no_image(vit, paths, tmp_path, run):
    shutil.copy(paths[0], tmp_path / "b.png")
    (tmp_path / "a.txt").write_text("no image")
    expected = load_model(vit[0]).predict_proba(paths[:1])[0]
    broken, row = json.loads(run("predict", vit[0], tmp_path, "--json", "--probabilities").stdout)
    assert list(row) == ["path", "label", "problem", "confidence", *(f"probability_{n}" for n in NAMES)]
    assert list(row.values())[3:] == pytest.approx([expected.max(), *expected], abs=1e-6)
    assert list(broken.values())[1:] == [None, "not_a_picture", *[None] * 4]
    _, broken, row = csv.reader(run("predict", vit[0], tmp_path, "--classes", "a,a,a").stdout.splitlines())
    assert (broken[1:], row[1:]) == (["", "not_a_picture", ""], ["a", "", "1.0"])
    assert predict(lambda images: [[0.2, 0.8]], tmp_path)["confidence"][1] == pytest.approx(0.8)


def test_a_function_needs_no_torch():
    code = (
        "import sys; from vct107_bench.models.predict import load_model; "
        "load_model(lambda images: [[1, 0]]).labels; sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
