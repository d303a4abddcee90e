"""The transformations, on flat lists of arrays and on jaxprs."""
