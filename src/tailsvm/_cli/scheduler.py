"""`--scheduler`: the connection to a Dask cluster. Dask is imported only if the flag is given."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from tailsvm._errors import InputError


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Within this, Dask collections and a search's tasks go to the cluster."""
    if address is None:
        yield
        return
    if find_spec("distributed") is None:
        raise InputError('--scheduler needs Dask: pip install "tailsvm[dask]".')
    if not address.strip():  # Dask would start a cluster of its own.
        raise InputError("--scheduler needs an address, such as tcp://10.0.0.1:8786.")
    import joblib
    from distributed import Client

    try:
        client = Client(address)
    except (OSError, ValueError) as error:
        raise ConnectionError(f"No Dask scheduler answers at {address}: {error}") from None
    with client, joblib.parallel_config(backend="dask"):
        yield
