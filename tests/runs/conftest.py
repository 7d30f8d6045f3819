import pytest


@pytest.fixture
def output(request, tmp_path):
    """A path, or for a test that runs ``anywhere`` also a location in a bucket."""
    in_bucket = getattr(request, "param", None) == "bucket"
    return (request.getfixturevalue("bucket") if in_bucket else tmp_path) / "out"
