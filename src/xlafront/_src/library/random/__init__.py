"""Keys and samplers."""
