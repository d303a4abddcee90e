"""Registering pytree nodes, key paths, and the long names of the functions in `tree`."""

from xlafront._src.base.partial import Partial
from xlafront._src.base.tree import (
    DictKey,
    FlattenedIndexKey,
    GetAttrKey,
    PyTreeDef,
    SequenceKey,
    tree_map,
)
from xlafront._src.base.tree import leaves as tree_leaves
from xlafront._src.base.tree import structure as tree_structure
from xlafront._src.base.tree_functions import (
    KeyEntry,
    KeyPath,
    all_leaves,
    flatten_one_level,
    flatten_one_level_with_keys,
    is_tree_node,
    keystr,
    treedef_children,
    treedef_is_leaf,
    treedef_tuple,
)
from xlafront._src.base.tree_functions import all as tree_all
from xlafront._src.base.tree_functions import broadcast as tree_broadcast
from xlafront._src.base.tree_functions import flatten as tree_flatten
from xlafront._src.base.tree_functions import flatten_with_path as tree_flatten_with_path
from xlafront._src.base.tree_functions import leaves_with_path as tree_leaves_with_path
from xlafront._src.base.tree_functions import map_with_path as tree_map_with_path
from xlafront._src.base.tree_functions import reduce as tree_reduce
from xlafront._src.base.tree_functions import reduce_associative as tree_reduce_associative
from xlafront._src.base.tree_functions import transpose as tree_transpose
from xlafront._src.base.tree_functions import unflatten as tree_unflatten
from xlafront._src.base.tree_nodes import (
    register_dataclass,
    register_pytree_node,
    register_pytree_node_class,
    register_pytree_with_keys,
    register_pytree_with_keys_class,
    register_static,
)
