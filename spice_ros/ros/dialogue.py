"""The topics and services of the dialogue: answers, replies, typed utterances and confirmation."""

import time
from concurrent.futures import Future
from functools import partial

from std_msgs.msg import String
from std_srvs.srv import SetBool

from spice_ros.graph.update import Update
from spice_ros.inputs.frame_buffer import CameraFrame, FrameBuffer
from spice_ros.inputs.utterance_assembler import create_text_event
from spice_ros.inputs.utterance_input import check_text_length
from spice_ros.msg import Answer
from spice_ros.pipeline import Pipeline
from spice_ros.pipeline.inference_worker import InferenceWorker
from spice_ros.ros.conversions.messages import to_answer_message, to_update_message
from spice_ros.ros.utils import qos
from spice_ros.ros.utils.entity_stack import EntityStack
from spice_ros.ros.utils.result_service import ResultService, wait_for_future
from spice_ros.srv import Tell


class DialogueInterface:
    """Publish `spice/answer` and `spice/say`, and serve `spice/tell` and `spice/confirm`."""

    def __init__(self, entities: EntityStack, pipeline: Pipeline, frames: FrameBuffer) -> None:
        self._entities, self._pipeline, self._frames = entities, pipeline, frames
        self._clock = entities.node.get_clock()
        self._answer_publisher = entities.create_publisher(Answer, "spice/answer", qos.EVENTS)
        self._say_publisher = entities.create_publisher(String, "spice/say", qos.EVENTS)
        entities.create_subscription(String, "spice/say", self._on_say, qos.EVENTS)

    def attach_worker(self, worker: InferenceWorker) -> None:
        """Publish the replies to the utterances of `worker`, and advertise the services."""
        self._worker = worker
        worker.utterance_callbacks.append(self._publish_replies)
        ResultService(self._entities, Tell, "spice/tell", self._on_tell)
        ResultService(self._entities, SetBool, "spice/confirm", self._on_confirm)

    def _on_say(self, message: String) -> None:
        """Receive the texts of this node and of any other that speaks through the topic."""
        self._pipeline.echo_filter.add_text(message.data, time.monotonic())

    def _publish_replies(self, update: Update, _frame: CameraFrame | None) -> None:
        for answer in update.answers:
            self._answer_publisher.publish(to_answer_message(answer, self._clock.now().to_msg()))
        for text in _list_replies(update):
            self._say_publisher.publish(String(data=text))

    async def _on_tell(self, request: Tell.Request, response: Tell.Response) -> None:
        check_text_length(request.text)
        event = create_text_event(request.text, self._frames, time.monotonic())
        update = await self._wait_for_update(self._worker.submit_event(event))
        stamp = self._clock.now().to_msg()
        response.message = " ".join(_list_replies(update))
        response.update = to_update_message(update, stamp)
        response.answer = [to_answer_message(answer, stamp) for answer in update.answers[-1:]]
        response.clarification = update.clarification

    async def _on_confirm(self, request: SetBool.Request, response: SetBool.Response) -> None:
        future = self._worker.submit_call(partial(self._pipeline.confirm, request.data))
        update = await self._wait_for_update(future)
        response.message = update.clarification or f"the graph is at revision {update.revision}"

    async def _wait_for_update(self, future: "Future[Update | None] | None") -> Update:
        assert future  # Typed text is always final.
        update = await wait_for_future(self._entities.node, future)
        assert update  # Only speech is ignored.
        return update


def _list_replies(update: Update) -> list[str]:
    texts = [*(answer.text for answer in update.answers), update.clarification]
    return [text for text in texts if text]
