import shutil

import pytest

from support.hosts import Answer, Server, picture
from support.models import save_tiny_dinov2
from support.services import World, shots
from support.sources import workspace_on
from support.workspaces import build


@pytest.fixture(scope="session")
def _site(tmp_path_factory):
    """Six cells of URLs, each with two of one placeholder, and what one process builds stage by stage."""
    folder = tmp_path_factory.mktemp("site")
    with Server() as server:
        world = World(server, shots(["cat", "dog"], (2010, 2011, 2012), 20))
        root = workspace_on(
            "manifest",
            folder / "fresh",
            world,
            download={"per_host": 2},
            embed={"model": str(save_tiny_dinov2(folder / "tiny", width=64, layers=2))},
            dedup={"threshold": 1, "leak_threshold": 1},
            cluster={"min_owners": 4},
        )
        slow = {shot.id: Answer(shot.data, delay_s=0.02) for shot in world.shots}
        world.special = slow | {shot.id: Answer(picture(7)) for shot in world.shots[::10]}
        alone = shutil.copytree(root, folder / "alone")
        assert build(alone, "download")["download"]["rejected"] == {"placeholder": 12}
        build(alone)
        yield folder, world


@pytest.fixture
def site(_site, request):
    folder, world = _site
    world.server.respond, world.server.log = world, []
    return shutil.copytree(folder / "fresh", folder / request.node.name), world.server
