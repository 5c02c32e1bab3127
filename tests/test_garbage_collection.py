import gc

import pytest

from pymc_smoothmix.garbage_collection import pause_garbage_collection


def test_collector_is_restored_after_error_and_not_by_nested_block():
    assert gc.isenabled()  # after the package's import, which pauses it
    with pause_garbage_collection():
        with pause_garbage_collection():
            pass
        assert not gc.isenabled()
    with pytest.raises(ZeroDivisionError), pause_garbage_collection():
        raise ZeroDivisionError
    assert gc.isenabled()
