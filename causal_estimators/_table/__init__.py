"""The one table encoder: frames, arrays and lists to encoded columns, and back."""

from ._encoding import encode_table, learn_columns, learn_table
from ._messages import listed, warn
from ._table import MISSING, Schema, Table
from ._writing import fill_cells, select_columns

__all__ = [
    "MISSING",
    "Schema",
    "Table",
    "encode_table",
    "fill_cells",
    "learn_columns",
    "learn_table",
    "listed",
    "select_columns",
    "warn",
]
