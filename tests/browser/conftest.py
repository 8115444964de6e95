import pytest

from tests.browser.chromium import launched, require_chromium


@pytest.fixture(scope="module")
def browser():
    require_chromium()
    with launched() as it:
        yield it
