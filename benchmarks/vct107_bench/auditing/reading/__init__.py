"""Read any data into an `AuditTable`, without a recipe."""

from vct107_bench.auditing.reading.read import read_table
from vct107_bench.auditing.reading.training import with_training

__all__ = ["read_table", "with_training"]
