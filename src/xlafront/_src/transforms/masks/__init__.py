"""Masks: which elements of a cotangent are zero because nobody read them.

Transposing a select zeroes the cotangent of the side that was not chosen, and a later product with
an infinite or NaN derivative would undo that. So a cotangent carries its mask through the backward
pass, and is zeroed again after such products.

A mask may claim too little, which only loses protection. It never covers an element that was read.
"""
