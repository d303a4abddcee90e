"""Checking that no random key is used twice. The option `debug_key_reuse` turns it on."""

from xlafront._src.base.errors import KeyReuseError as KeyReuseError
