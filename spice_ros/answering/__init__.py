"""Answers to parsed questions, and the wording of the robot's own questions."""

from spice_ros.answering.questions import answer_question, build_not_understood_answer

__all__ = ["answer_question", "build_not_understood_answer"]
