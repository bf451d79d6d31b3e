from tests.chaos.storm import storm


def test_a_short_storm_breaks_no_promise(tmp_path, production):
    figures, broken = storm(tmp_path, production=production, orders=60, faults=21, seed=1)
    assert broken == []
    assert sum(figures["orders"].values()) == 60
    assert figures["faults"] >= 20
