"""Load, read, upsert and compact Apache Iceberg tables.

Each function runs the command of its name in the `nilas` binary, and takes that command's flags as keywords.
Rows go in and come out as Arrow streams. A report is a dictionary with the keys of `--json`.
"""

from nilas._commands import *  # noqa: F403
from nilas._errors import *  # noqa: F403
from nilas._types import *  # noqa: F403
