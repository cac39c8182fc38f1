"""One battery for every study in the registry. A new study must name its quickest call in `CALLS`."""

import json
import re
import shlex
import subprocess
import sys

import pytest

from support.reference_records import CASES, make_inputs, tiny_setting
from support.studies import stored
from support.workspaces import written
from vct107 import InputError
from vct107_bench import run_study
from vct107_bench.results.blocks import Answer
from vct107_bench.studies import RunOptions, all_studies
from vct107_bench.studies.reports import describe

# The data, and options that leave two units of work.
CALLS = {
    "temporal": ("vectors", {"seeds": 1}),
    "continual": ("vectors", {"seeds": 2, "learner": "ncm"}),
    "drift": ("vectors", {"seeds": 1, "distance": ["centroid", "energy"]}),
    "monitor": ("vectors", {"seeds": 2, "budget": 8}),
    "peft": (
        "shades",
        {"backbone": "backbone", "size": 28, "budget": 1500, "epochs": 1, "lr": 0.005, "seeds": 1}
        | {"method": ["lora-ar", "lora-uniform"]},
    ),
    "lifetime": ("photos", {"seeds": 2, "method": "ncm"}),
    "transfer": ("shades", {"backbone": "backbone", "size": 28, "epochs": 1, "seeds": 2}),
    "distance": ("colours", {"teacher": "backbone", "seeds": 1, "method": "centroid"}),
    "curriculum": ("shades", {"teacher": "backbone", "seeds": 1, "part": "examples", "lr": 0.01}),
    "adapt": ("vectors", {"seeds": 2, "method": "plain"}),
    "difficulty": ("colours", {"seeds": 2, "epochs": 1}),
    "forgetting": ("shades", {"seeds": 2, "epochs": 1, "part": "useful"}),
}

every_study = pytest.mark.parametrize("name", all_studies())


def flags(options):
    for name, given in options.items():
        for value in given if isinstance(given, list) else [given]:
            yield from (f"--{name}", value)


@every_study
def test_a_study_estimates_shards_resumes_and_reports(name, run, inputs, tmp_path):
    data, options = CALLS[name]
    options = options | {"preset": "small", "device": "cpu", "workers": 1}
    command = "bench", name, data, *flags(options), "--out", tmp_path / "shards"
    with tiny_setting(name, inputs):
        make_inputs(inputs, [data])
        dry = run(*command, "--dry-run")
        total = int(re.search(rf"{name}: (\d+) of \1 runs to make.", dry.stderr)[1])
        assert re.search(r"^Estimate: \d:\d\d", dry.stderr, re.MULTILINE)
        assert (dry.stdout, list(tmp_path.rglob("*.result.json"))) == ("", [])

        assert run(*command, "--shard", "1/2").stdout == ""
        assert 0 < len(stored(tmp_path / "shards")) < total
        run(*command, "--shard", "0/2")
        before = written(tmp_path / "shards", "*.result.json")
        whole = run(*command)
        assert f"0 of {total} runs to make" in whole.stderr
        assert written(tmp_path / "shards", "*.result.json") == before
        assert whole.stdout

        results = run_study(name, data, out=tmp_path / "alone", **options)
    assert stored(tmp_path / "alone") == stored(tmp_path / "shards")
    assert results.to_pandas()["study"].tolist() == [name] * total
    heading, answer, *_ = describe(results.records)
    assert isinstance(answer, Answer)
    assert whole.stdout.startswith(f"{heading.text}\n{answer.text}\n")
    protocols = {protocol.name: protocol for protocol in all_studies()[name].protocols}
    assert all(record.protocol_version <= protocols[record.protocol].version for record in results.records)
    ranked = {record.protocol for record in results.records if protocols[record.protocol].ranked}
    boards = json.loads(run("leaderboard", tmp_path / "shards", "--json").stdout)
    assert {board["protocol"] for board in boards} == ranked


@every_study
def test_the_help_has_every_option_and_an_example_that_uses_them(name, run):
    config, shown = all_studies()[name].config, run("bench", name, "--help").stdout
    fields = [*config.option_fields(), *RunOptions.option_fields()]
    assert {field.flag for field in fields} <= {*re.findall("--[a-z-]+", shown)}
    assert all(re.fullmatch(r"[A-Z]\S*( \S+){3,}\.", field.option.help) for field in fields)
    words = shlex.split(config.example)
    assert words[:3] == ["vct107", "bench", name]
    assert {word for word in words if word.startswith("--")} <= {field.flag for field in fields}
    assert f"Example: vct107 bench {name}" in shown


@every_study
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seeds": 0}, "--seeds must be at least 1"),
        ({"seeds": 1.5}, "--seeds takes a whole number"),
        ({"preset": "tiny"}, "--preset takes one of full, small"),
        ({"sedes": 2}, "Did you mean seeds"),
        ({"shard": "2/2"}, "--shard takes I/N"),
        ({"workers": 2000}, "--workers must be at most 1,024"),
    ],
)
def test_python_refuses_what_the_command_line_refuses(name, options, message, run, tmp_path):
    with pytest.raises(InputError, match=message):
        run_study(name, tmp_path, **options)
    run("bench", name, tmp_path, *flags(options), expect=2)


def test_every_study_has_reference_records():
    assert CASES.keys() == all_studies().keys()


def imported_by(code):
    probe = f"import sys\n{code}\nprint(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, check=True)
    return {name.partition(".")[0] for name in done.stdout.split()}


def test_the_registry_imports_no_numerical_library():
    modules = imported_by("from vct107_bench.studies import all_studies; all_studies()")
    assert not modules & {"torch", "numpy", "pyarrow", "pydantic", "sklearn", "matplotlib"}


def test_the_studies_of_embeddings_import_no_torch_and_print_nothing(inputs, tmp_path):
    make_inputs(inputs, ["vectors"])
    code = f"""
import contextlib, io, vct107_bench, vct107_bench.studies.reports
vct107_bench.studies.reports.save = lambda *_: None  # Drawing takes seconds.
with contextlib.redirect_stdout(io.StringIO()) as printed:
    for name in ("temporal", "continual", "drift", "monitor"):
        options = {CALLS!r}[name][1] | {{"preset": "small", "workers": None, "out": {str(tmp_path)!r}}}
        assert vct107_bench.run_study(name, {str(inputs / "vectors")!r}, **options).records
assert not printed.getvalue()
"""
    assert "torch" not in imported_by(code)
