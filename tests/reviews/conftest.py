import pytest
from reviews.benches import manifest_of, write_bench


@pytest.fixture
def bench(tmp_path):
    return write_bench(tmp_path / "bench", manifest_of(8))
