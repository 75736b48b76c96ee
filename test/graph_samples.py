"""Sample updates and random operations for the graph tests."""

from spice_ros.graph import operations as ops
from spice_ros.graph.reading import operations_from_text
from spice_ros.graph.update import Update

KITCHEN = {
    "A red coffee mug is in the sink.": """#ADD_NODE(1, "coffee mug", ["red"]) #ADD_NODE(2, "sink")
        #ADD_EDGE(1, "in", 2)""",
    "The sink and a wooden table are in the kitchen.": """#ADD_NODE(3, "table", ["wooden"])
        #ADD_NODE(4, "kitchen") #ADD_EDGE(2, "in", 4) #ADD_EDGE(3, "inside", 4)""",
    "Three red apples sit on the table.": """#ADD_NODE(5, "apples", ["3", "red"])
        #ADD_EDGE(5, "sit on", 3)""",
    "A blue mug is on top of it, beside the apples.": """#ADD_NODE(6, "mug", ["blue"])
        #ADD_EDGE(6, "on top of", 3) #ADD_EDGE(6, "beside", 5)""",
}


def commit_program(store, transcript, program, cause="speech"):
    return store.commit(Update(cause, tuple(operations_from_text(program)), transcript))


def commit_kitchen(store):
    return [commit_program(store, transcript, program) for transcript, program in KITCHEN.items()]


def generate_operations(rng, graph):
    """Return one to four random operations that are valid for `graph`, including no-ops."""
    graph, operations = graph.copy(), []
    for _ in range(rng.randint(1, 4)):
        term = rng.choice(["cup", "cups", "red", "on", "café", 'say "#ADD_NODE(1)"', "'); --"])
        choices = [ops.AddNode(graph.next_id, term, (rng.choice(["red", "old"]),))] * 3
        if graph.ids:
            node_id, target = rng.choices(sorted(graph.ids), k=2)
            location = ops.Location((rng.random(), 2.0, 3.0, 4.0), 0.5, 10**18, "camera")
            properties = [
                ("is_room", rng.random() < 0.7),
                ("pose", rng.choice([ops.Pose("map", (rng.random(), 2.0, 0.0)), None])),
                ("aliases", tuple(sorted({*graph[node_id].aliases[:1], term}))),
            ]
            choices += [
                ops.AddAttribute(node_id, term),
                ops.RemoveAttribute(node_id, "red"),
                *[ops.AddEdge(node_id, term, target)] * 3,
                ops.RemoveEdge(*rng.choice(graph.edges or [(node_id, term, target)])),
                ops.RenameNode(node_id, term),
                ops.RemoveNode(node_id),
                ops.SetLocation(node_id, rng.choice([location, None])),
                ops.SetProperty(node_id, *rng.choice(properties)),
            ]
        operations.append(rng.choice(choices))
        graph.apply(operations[-1:])
    return tuple(operations)
