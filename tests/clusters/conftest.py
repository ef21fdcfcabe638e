import uuid

import pytest

from tests.topics import Topic
from tools.clusters import ThreeBrokers


@pytest.fixture(scope="module")
def cluster(has_java, tmp_path_factory):
    with ThreeBrokers(tmp_path_factory.mktemp("cluster")) as running:
        yield running


@pytest.fixture
def topic(cluster):
    made = Topic(cluster.address, f"ticks-{uuid.uuid4().hex[:8]}")
    yield made
    made.close()
