"""What operators, indices and calls mean on traced values."""
