"""Convolutions and windowed reductions."""

from xlafront._src.control.reduce_window import reduce_window
from xlafront._src.ops.convolution import conv_general_dilated
from xlafront._src.ops.convolution_forms import (
    conv,
    conv_general_dilated_local,
    conv_general_dilated_patches,
    conv_transpose,
    conv_with_general_padding,
)
from xlafront._src.ops.convolution_layout import (
    ConvDimensionNumbers,
    ConvGeneralDilatedDimensionNumbers,
    conv_dimension_numbers,
    conv_general_permutations,
    conv_general_shape_tuple,
    conv_shape_tuple,
    conv_transpose_shape_tuple,
)
from xlafront._src.ops.window import padtype_to_pads, reduce_window_shape_tuple
