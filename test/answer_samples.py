"""A store that is driven by programs in the parser's notation, with no model."""

from spice_ros.answering import answer_question
from spice_ros.graph.store import Store
from spice_ros.graph.update import Update
from spice_ros.parser.context_selection import assign_references
from spice_ros.parser.notation import parse_program, split_questions
from spice_ros.parser.resolution import resolve_claims


class ScriptedDialogue:
    def __init__(self, *programs):
        self.store, self.room_id, self.recent_ids = Store(), None, []
        for program in programs:
            self.tell(program)

    def resolve(self, program):
        graph = self.store.graph
        references = assign_references(graph.nodes)
        return resolve_claims(parse_program(program), references, graph, self.room_id)

    def tell(self, program, transcript="", confidence=1.0):
        resolution = self.resolve(program)
        self.room_id = resolution.announced_room_id or self.room_id
        self.recent_ids[:0] = resolution.mentioned_ids
        update = Update(
            "speech",
            resolution.operations,
            transcript,
            confidence,
            asserted_facts=resolution.asserted_facts,
            denied_facts=resolution.denied_facts,
        )
        return self.store.commit(update)

    def ask(self, program, pinned_ids=None, **options):
        question = split_questions(parse_program(program))[1][-1]
        return answer_question(
            self.store,
            question,
            program,
            pinned_ids=pinned_ids or {},
            recent_ids=self.recent_ids,
            room_id=self.room_id,
            **options,
        )
