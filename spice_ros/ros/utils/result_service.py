"""Services that report errors in `success` and `message`, and may wait for another thread."""

import concurrent.futures
import inspect
import logging
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.task import Future

from spice_ros.errors import SpiceError
from spice_ros.ros.utils import qos
from spice_ros.ros.utils.entity_stack import EntityStack

MAX_PENDING_REQUESTS = 100  # The executor polls each pending request in every iteration.

Result = TypeVar("Result")
_logger = logging.getLogger(__name__)


class ResultService:
    """A service that sets `success`, and converts an exception of its handler to `message`.

    Args:
        entities: Closing it destroys the service, once the pending requests have responses.
        service_type: Its response has the fields `success` and `message`.
        name: The service name.
        handler: Receives the request and fills the response. If it is a coroutine function, the
            executor runs other callbacks while it awaits `wait_for_future`.
    """

    def __init__(
        self,
        entities: EntityStack,
        service_type: type,
        name: str,
        handler: Callable[[Any, Any], Awaitable[None] | None],
    ) -> None:
        self._node, self._handler = entities.node, handler
        self._pending_count, self._is_closed = 0, False
        # In the default callback group, a suspended coroutine would block all other callbacks.
        self._service: Any = self._node.create_service(
            service_type,
            name,
            self._on_request,
            qos_profile=qos.EVENTS,
            callback_group=ReentrantCallbackGroup(),
        )
        entities.callback(self._close)

    async def _on_request(self, request: Any, response: Any) -> Any:
        self._pending_count += 1
        try:
            if self._is_closed:
                raise SpiceError("the node is not active")
            if self._pending_count > MAX_PENDING_REQUESTS:
                raise SpiceError(f"{MAX_PENDING_REQUESTS} requests are pending, which is the limit")
            if inspect.isawaitable(result := self._handler(request, response)):
                await result
            response.success = True
        except SpiceError as error:
            response.message = str(error)
        except Exception as error:
            response.message = repr(error)
            _logger.error("service callback failed: %r", error)
        self._pending_count -= 1
        if self._is_closed and self._node.executor:
            self._node.executor.create_task(self._close)  # Runs after the response is sent.
        return response

    def _close(self) -> None:
        self._is_closed = True
        if not self._pending_count:
            self._node.destroy_service(self._service)


async def wait_for_future(node: Node, future: "concurrent.futures.Future[Result]") -> Result:
    """Suspend a callback of `node` until another thread completes `future`.

    Args:
        node: The node whose executor runs the calling coroutine.
        future: The pending result.

    Returns:
        The result of `future`, whose exception is raised instead if it has one.

    Raises:
        SpiceError: `future` was cancelled.
    """
    executor = node.executor
    assert executor
    completion: Any = Future()

    def resume_callback(_: object) -> None:
        completion.set_result(None)
        executor.wake()

    future.add_done_callback(resume_callback)
    await completion
    if future.cancelled():
        raise SpiceError("the node was deactivated before it processed the request")
    return future.result()
