import pytest

from tests.support.needs import ROOT
from wholecut.saga.topology import TOPIC
from wholecut.saga.topology_files import files, sql_filter


@pytest.mark.parametrize("path", files(), ids=str)
def test_the_committed_file_says_what_the_topology_does(path):
    assert (ROOT / path).read_text() == files()[path], "run `python -m wholecut.saga.topology_files`"


@pytest.mark.parametrize("subscription", TOPIC.subscriptions, ids=lambda subscription: subscription.name)
def test_a_subscription_is_within_the_limits_of_azure_and_the_emulator(subscription):
    assert len(subscription.name) <= 50
    assert len(sql_filter(subscription)) <= 1024
    assert subscription.max_deliveries <= 10
