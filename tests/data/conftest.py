import pytest

from podium.cluster import storage
from podium.search.checking import LocalReader, locate_sources
from podium.trainables.data.copies.strengths import strengths
from podium.trainables.data.listing import list_data
from podium.trainables.data.options import DataOptions
from podium.trainables.data.samples import read_samples
from podium.trainables.data.sides import Earlier
from tests.photos import write_photos, write_table


@pytest.fixture
def root(tmp_path):
    return tmp_path / "photos"


@pytest.fixture
def rows(root):
    return write_photos(root, per_class=10)


@pytest.fixture
def read(root):
    """Takes a source, a tuple of sources, or a list of rows for a table."""

    def read(data, seed=0, earlier=None, **reading):
        if isinstance(data, list):
            data = write_table(root / "labels.csv", data)
        options = DataOptions.of(**reading)
        listing = list_data(locate_sources(data), options, storage)
        old = earlier and Earlier(earlier.table, strengths(earlier.signatures))
        return read_samples(listing, options, LocalReader(), seed, old)

    return read
