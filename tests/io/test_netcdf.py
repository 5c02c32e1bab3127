"""Failed writes and unreadable files raise an OSError that names the path."""

import errno

import pytest

import pymc_smoothmix as smx
from tests import known_mixture


def test_failed_write_preserves_old_file_and_fit(tmp_path):
    resource = pytest.importorskip("resource")
    fit, path = known_mixture.get_fit_at_true_values(), tmp_path / "fit.nc"
    fit.save(path)
    content, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(content) // 2, limits[1]))
    try:
        with pytest.raises(OSError, match=r"fit\.nc") as raised:
            fit.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert raised.value.errno == errno.EFBIG
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [content]
    fit.save(path)
    assert smx.load(path).summary().equals(fit.summary())


def test_missing_directory_raises_file_not_found(tmp_path):
    path = tmp_path / "absent" / "fit.nc"
    for operation in (known_mixture.get_fit_at_true_values().save, smx.load):
        with pytest.raises(FileNotFoundError) as raised:
            operation(path)
        assert raised.value.filename == str(path)


@pytest.mark.parametrize("fraction", [0, 0.001, 0.5, 0.999])
def test_truncated_file_error_names_path(fraction, tmp_path):
    known_mixture.get_fit_at_true_values().save(path := tmp_path / "fit.nc")
    content = path.read_bytes()
    path.write_bytes(content[: int(fraction * len(content))])
    with pytest.raises(OSError, match=r"fit\.nc: it is truncated"):
        smx.load(path)
