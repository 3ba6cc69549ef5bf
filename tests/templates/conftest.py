import pytest

pytest.register_assert_rewrite("author")

from author import Author  # noqa: E402


@pytest.fixture
def author(tmp_path):
    author = Author(tmp_path)
    author.configure("")
    return author
