"""Atomic writing and validated reading of netCDF files."""

import io
import os
import tempfile
from pathlib import Path

import xarray as xr


def write_tree(tree: xr.DataTree, path: str | os.PathLike[str]) -> None:
    """Replace `path` atomically. On failure, raise OSError and leave its directory unchanged."""
    # HDF5 can crash the interpreter after a failed write, so it only ever writes to memory.
    tree.to_netcdf(buffer := io.BytesIO(), engine="h5netcdf")
    target = Path(path).expanduser().resolve()
    try:
        # Use a directory, since a NamedTemporaryFile would have mode 0600 whatever the umask.
        with tempfile.TemporaryDirectory(dir=target.parent) as temporary_directory:
            temporary_path = Path(temporary_directory, target.name)
            with temporary_path.open("wb") as file:
                file.write(buffer.getvalue())
                file.flush()
                os.fsync(file.fileno())  # Network file systems report a full disk only here.
            temporary_path.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error


def read_tree(path: str | os.PathLike[str]) -> xr.DataTree:
    """Load the file into memory. Raise an OSError that names `path` if it is unreadable."""
    with Path(path).expanduser().open("rb") as file:
        try:
            return xr.load_datatree(file, engine="h5netcdf")
        except (OSError, ValueError, KeyError, RuntimeError) as error:
            raise OSError(
                f"Cannot read {path}: it is truncated, corrupt or not a netCDF-4 file ({error}). "
                "Copy it or save the fit again."
            ) from error
