"""Registering pytree nodes, key paths, and the long names of the functions in `tree`."""

from xlafront._src.base.partial import Partial
from xlafront._src.base.tree import (
    DictKey,
    FlattenedIndexKey,
    GetAttrKey,
    PyTreeDef,
    SequenceKey,
    leaves as tree_leaves,
    structure as tree_structure,
    tree_map,
)
from xlafront._src.base.tree_functions import (
    KeyEntry,
    KeyPath,
    all as tree_all,
    all_leaves,
    broadcast as tree_broadcast,
    flatten as tree_flatten,
    flatten_one_level,
    flatten_one_level_with_keys,
    flatten_with_path as tree_flatten_with_path,
    is_tree_node,
    keystr,
    leaves_with_path as tree_leaves_with_path,
    map_with_path as tree_map_with_path,
    reduce as tree_reduce,
    reduce_associative as tree_reduce_associative,
    transpose as tree_transpose,
    treedef_children,
    treedef_is_leaf,
    treedef_tuple,
    unflatten as tree_unflatten,
)
from xlafront._src.base.tree_nodes import (
    register_dataclass,
    register_pytree_node,
    register_pytree_node_class,
    register_pytree_with_keys,
    register_pytree_with_keys_class,
    register_static,
)
