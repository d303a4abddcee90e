"""The values of a plain program, where they are kept, and how a change is taken back."""
