"""Higher-order primitives: those that hold jaxprs."""
