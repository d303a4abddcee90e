"""Registering pytree nodes, key paths, and the long names of the functions in `tree`."""

from xlafront._src.base.naming import publish as _publish
from xlafront._src.values.partial import Partial as Partial
from xlafront._src.values.tree import (
    DictKey as DictKey,
    FlattenedIndexKey as FlattenedIndexKey,
    GetAttrKey as GetAttrKey,
    PyTreeDef as PyTreeDef,
    SequenceKey as SequenceKey,
    leaves as _leaves,
    structure as _structure,
    tree_map as tree_map,
)
from xlafront._src.values.tree_functions import (
    KeyEntry as KeyEntry,
    KeyPath as KeyPath,
    all as _all,
    all_leaves as all_leaves,
    broadcast as _broadcast,
    flatten as _flatten,
    flatten_one_level as flatten_one_level,
    flatten_one_level_with_keys as flatten_one_level_with_keys,
    flatten_with_path as _flatten_with_path,
    is_tree_node as is_tree_node,
    keystr as keystr,
    leaves_with_path as _leaves_with_path,
    map_with_path as _map_with_path,
    reduce as _reduce,
    reduce_associative as _reduce_associative,
    transpose as _transpose,
    treedef_children as treedef_children,
    treedef_is_leaf as treedef_is_leaf,
    treedef_tuple as treedef_tuple,
    unflatten as _unflatten,
)
from xlafront._src.values.tree_nodes import (
    register_dataclass as register_dataclass,
    register_pytree_node as register_pytree_node,
    register_pytree_node_class as register_pytree_node_class,
    register_pytree_with_keys as register_pytree_with_keys,
    register_pytree_with_keys_class as register_pytree_with_keys_class,
    register_static as register_static,
)

tree_leaves = _leaves
tree_structure = _structure
tree_all = _all
tree_broadcast = _broadcast
tree_flatten = _flatten
tree_flatten_with_path = _flatten_with_path
tree_leaves_with_path = _leaves_with_path
tree_map_with_path = _map_with_path
tree_reduce = _reduce
tree_reduce_associative = _reduce_associative
tree_transpose = _transpose
tree_unflatten = _unflatten

_publish(globals())
