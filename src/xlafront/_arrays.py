"""Arrays on the host."""

from xlafront._src.api.environment import print_environment_info
from xlafront._src.api.fetching import block_until_ready, copy_to_host_async, device_get
