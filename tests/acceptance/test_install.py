"""The committed project, installed away from its checkout."""

import subprocess
import sys
import time
from pathlib import Path

import pytest

pytestmark = [pytest.mark.acceptance, pytest.mark.xdist_group("install")]

CHECKOUT = Path(__file__).parents[2]


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


@pytest.fixture(scope="module")
def scripts(tmp_path_factory):
    venv = tmp_path_factory.mktemp("venv")
    run(sys.executable, "-m", "venv", venv, cwd=venv)
    return venv / "bin"


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_demo_runs_after_an_install(origin, scripts, tmp_path):
    run(scripts / "pip", "uninstall", "--yes", "vct107", cwd=tmp_path)
    package = f"git+{CHECKOUT.as_uri()}"
    if origin == "wheel":
        run(scripts / "pip", "wheel", "--no-deps", CHECKOUT, cwd=tmp_path)
        (package,) = tmp_path.glob("*.whl")
    run(scripts / "pip", "install", package, cwd=tmp_path)
    started = time.monotonic()
    assert "Leaderboard" in run(scripts / "vct107", "demo", cwd=tmp_path)
    print(f"demo, installed from {origin}: {time.monotonic() - started:.0f} s")
    code = "from vct107.encoder._engine import native; assert native._SOURCE.is_file(); "
    code += "import vct107, vct107_app, vct107_bench, vct107_hw, vct107_peft; print(vct107.__file__)"
    assert run(scripts / "python", "-c", code, cwd=tmp_path).startswith(str(scripts.parent))
