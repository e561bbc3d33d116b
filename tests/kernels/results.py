"""How the guest tells scripts/test-kernels what it has measured: as lines of JSON among the rest of its output."""

import json
from typing import Any

PARTS = ["settings", "machine", "reach", "undisturbed"]
PREFIX = "result: "
Result = dict[str, Any]


def tell(**result: Any) -> None:
    print(f"{PREFIX}{json.dumps(result)}", flush=True)


def parse_result(line: str) -> Result | None:
    return json.loads(line.removeprefix(PREFIX)) if line.startswith(PREFIX) else None
