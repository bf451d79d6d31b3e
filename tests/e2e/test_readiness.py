from tests.support.system import System
from tests.support.waiting import eventually


def test_readyz_names_what_is_down(tmp_path, redis, request):
    system = System(tmp_path, redis_url=redis.url)
    request.addfinalizer(system.close)
    system.start("ingest-api")
    eventually(lambda: system.http.get("/readyz").json() == {"status": "ok", "down": []})

    redis.stop()
    eventually(lambda: system.http.get("/readyz").json() == {"status": "degraded", "down": ["redis"]})

    (tmp_path / "data/files").rename(tmp_path / "unmounted")
    response = eventually(lambda: (r := system.http.get("/readyz")).json()["detail"] == "Down: storage, redis." and r)
    assert (response.status_code, response.headers["Retry-After"]) == (503, "5")
