import pytest
import structlog

from tests.protocol.world import World


@pytest.fixture(scope="module")
def shared_world(tmp_path_factory):
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("critical"))
    with World(tmp_path_factory.mktemp("world")).on_its_clock() as world:
        yield world
        world.reset()
    structlog.reset_defaults()


@pytest.fixture
def world(shared_world):
    shared_world.reset()
    return shared_world
