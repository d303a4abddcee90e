"""What tests share: the table of operations, random programs, and checks."""
