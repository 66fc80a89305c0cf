"""Reading and writing datasets with the workers of a Ray cluster. It needs the extra `ferrosql[ray]`."""

try:
    import ray.data  # noqa: F401
except ImportError as error:
    raise ImportError("ferrosql.ray needs Ray Data: pip install 'ferrosql[ray]'") from error

from ferrosql.ray._reading import read
from ferrosql.ray._writing import write

__all__ = ["read", "write"]
