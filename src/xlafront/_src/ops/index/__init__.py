"""Operations that pick or order elements by values known only at run time."""
