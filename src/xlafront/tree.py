"""Functions on pytrees: nested containers of arrays."""

from xlafront._src.base.naming import publish as _publish
from xlafront._src.values.tree import (
    leaves as leaves,
    structure as structure,
    tree_map as _tree_map,
)
from xlafront._src.values.tree_functions import (
    all as all,
    broadcast as broadcast,
    flatten as flatten,
    flatten_with_path as flatten_with_path,
    leaves_with_path as leaves_with_path,
    map_with_path as map_with_path,
    reduce as reduce,
    reduce_associative as reduce_associative,
    transpose as transpose,
    unflatten as unflatten,
)
from xlafront._src.values.tree_nodes import static as static

map = _tree_map

_publish(globals())
