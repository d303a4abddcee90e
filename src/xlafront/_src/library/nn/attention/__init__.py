"""`dot_product_attention`, in `dot_product`, and the ways to compute it.

Short sequences use the formula in `whole` as it is. Long ones become the equations of
`primitives`, which are lowered to `blocks`, to `whole` or to `cudnn` once the platform is known.
"""
