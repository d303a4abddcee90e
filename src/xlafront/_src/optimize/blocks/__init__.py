"""Finding what repeats in a program, so that XLA compiles it once."""
