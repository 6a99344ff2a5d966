"""The sink behind `--dashboard`."""

from typing import Any

import pyarrow as pa

from streamts.app.cli.messages import print_stderr, translate_bind_error
from streamts.app.dashboard import Dashboard


class CommandDashboard(Dashboard):
    """A dashboard that prints its URL and keeps serving until `stop_server` is called."""

    async def open(self, schema: pa.Schema, position: Any = None) -> None:
        with translate_bind_error("--port", self.port):
            await super().open(schema, position)
        print_stderr(f"Dashboard: {self.url}")

    async def close(self) -> None:
        """Keep serving, because a run over files can end before a browser connects."""
        self._mark_ended()

    async def stop_server(self) -> None:
        await self._stop_server()
