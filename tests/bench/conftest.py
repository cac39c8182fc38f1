import pytest

from support.models import save_tiny_dinov2
from support.studies import draw
from support.workspaces import cli_here
from vct107_bench.results.blocks import Plot


@pytest.fixture(autouse=True)
def _own_cache_of_backbones(tmp_path, monkeypatch):
    """Tests save the same tiny backbone in many places, and must not find each other's."""
    monkeypatch.setattr("vct107_bench.models.backbone_folders.user_cache_path", lambda _: tmp_path / "cache")


@pytest.fixture
def run():
    return cli_here


@pytest.fixture(scope="session")
def colours(tmp_path_factory):
    return draw(tmp_path_factory.mktemp("data") / "colours", 8)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return save_tiny_dinov2(tmp_path_factory.mktemp("tiny"), width=32, shaken=True)


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    """The folder in which `support.reference_records` makes its tiny data on demand."""
    return tmp_path_factory.mktemp("inputs")


@pytest.fixture
def small_study(run, monkeypatch, request, tmp_path):
    """Its figures are built but not rendered, which takes seconds. `make acceptance` renders them."""
    if not request.node.get_closest_marker("acceptance"):
        monkeypatch.setattr(Plot, "png", lambda plot: repr(plot.draw()).encode())
        monkeypatch.setattr(Plot, "svg_for_page", Plot.png)

    def command(study, *arguments, out="results", workers=1, **options):
        settings = "--preset", "small", "--workers", workers, *(("--out", tmp_path / out) if out else ())
        return run("bench", study, *arguments, *settings, **options)

    return command
