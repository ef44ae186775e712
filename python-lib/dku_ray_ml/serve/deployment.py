"""The HTTP side of the application."""

import asyncio
import threading
from typing import Any

from ray import serve
from starlette.requests import Request
from starlette.responses import JSONResponse

from ..errors import InputError
from ..spec.operations import ServeSettings
from .answers import TooLargeError, answer
from .model_in_use import ModelInUse

_QUICK_BYTES = 4000  # a smaller request is answered sooner than a thread could take it over


class Predictor:
    def __init__(self, settings: ServeSettings) -> None:
        self._settings, self._in_use = settings, ModelInUse(settings)
        threading.Thread(target=self._in_use.refresh_forever, daemon=True).start()

    async def __call__(self, request: Request) -> JSONResponse:
        if request.method == "GET":
            served, problem = self._in_use.served, self._in_use.problem
            return JSONResponse({"run": served.run, "columns": served.model.columns, "problem": problem})
        try:
            body = await self._body(request)
            arguments = self._in_use.served, body, dict(request.query_params), self._settings.max_rows
            is_quick = len(body) < _QUICK_BYTES and "explain" not in request.query_params
            return JSONResponse(answer(*arguments) if is_quick else await asyncio.to_thread(answer, *arguments))
        except (InputError, TooLargeError) as error:
            return JSONResponse({"error": str(error)}, 413 if isinstance(error, TooLargeError) else 400)

    async def _body(self, request: Request) -> bytes:
        body, limit = bytearray(), self._settings.max_megabytes
        async for part in request.stream():
            body += part
            if len(body) > limit * 1e6:
                raise TooLargeError(f"The request is over the limit of {limit:g} MB.", "Send it in parts.")
        return bytes(body)


def application(settings: ServeSettings) -> Any:
    deployment: Any = serve.deployment(num_replicas=settings.replicas)(Predictor)
    return deployment.bind(settings)
