"""Functions on pytrees: nested containers of arrays."""

from xlafront._src.base.tree import leaves, structure, tree_map as map
from xlafront._src.base.tree_functions import (
    all,
    broadcast,
    flatten,
    flatten_with_path,
    leaves_with_path,
    map_with_path,
    reduce,
    reduce_associative,
    transpose,
    unflatten,
)
from xlafront._src.base.tree_nodes import static
