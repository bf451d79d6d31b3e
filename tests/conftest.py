import os

import pytest

from services.ingest_api.app import create_app
from tests.support.clips import make_clip
from tests.support.servers import Redis
from tests.support.system import System
from wholecut.cli.sample import make_logo
from wholecut.db.schema import migrate
from wholecut.keys import development_token
from wholecut.saga.parts import open_parts
from wholecut.settings import Settings

# A developer's own settings must never point a test at their data, nor a test reach for the model hub.
for name in [name for name in os.environ if name.startswith("WHOLECUT_") and not name.startswith("WHOLECUT_TEST_")]:
    del os.environ[name]
os.environ["HF_HUB_OFFLINE"] = "1"


@pytest.fixture
def part_urls():
    """Settings that name this test's own database, bus and storage. None, for the embedded parts."""
    return {}


@pytest.fixture
def settings(tmp_path, part_urls):
    return Settings(data_dir=tmp_path / "data", **part_urls)


@pytest.fixture
def parts(settings):
    parts = open_parts(settings)
    migrate(parts.database)
    yield parts
    parts.lifetime.stop()
    parts.database.close()
    parts.bus.close()


@pytest.fixture
def client_for(parts):
    """Makes clients of the Flask app in this process, with no service running behind it."""
    app = create_app(parts)

    def client_for(subject, scope=("orders",)):
        client = app.test_client()
        client.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {development_token(parts.settings, subject, scope, 3600)}"
        return client

    return client_for


@pytest.fixture
def system(tmp_path, part_urls):
    system = System(tmp_path, **part_urls)
    yield system
    system.close()
    if (log := tmp_path / "services.log").exists():
        print(log.read_text()[-20_000:])  # shown if the test fails


@pytest.fixture
def redis(tmp_path):
    with Redis(tmp_path / "redis") as server:
        yield server


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    return make_clip(tmp_path_factory.mktemp("clip") / "clip.mp4")


@pytest.fixture(scope="session")
def logo(tmp_path_factory):
    make_logo(path := tmp_path_factory.mktemp("logo") / "logo.png")
    return path
