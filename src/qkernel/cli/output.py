"""What a subcommand prints."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Output:
    text: str
    data: dict[str, Any]
    paths: Sequence[Path] = ()
    status: int = 0

    def render(self, *, as_json: bool) -> str:
        paths = [str(path) for path in self.paths]
        if as_json:
            return json.dumps(self.data | {"written": paths}, indent=2)
        return f"{self.text}\n\nWritten to {', '.join(paths)}" if paths else self.text
