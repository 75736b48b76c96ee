"""`spice mcp`, through the MCP SDK's client."""

import asyncio
import json
import os
import sys

import pytest
from mcp import Client, StdioServerParameters
from parser_samples import create_scripted_pipeline, format_edges

from spice_ros.cli.main import main
from spice_ros.graph.operations import AddEdge, AddNode, Pose, SetProperty
from spice_ros.graph.store import Store
from spice_ros.graph.update import Update
from spice_ros.mcp.server import create_server
from spice_ros.mcp.store_session import StoreSession
from spice_ros.settings import load_settings

PROGRAMS = {
    "Where are the gloves?": "? where: gloves",
    "This is the lab.": "here > in: lab",
    "The mug is here.": "mug > at: here",
}


@pytest.fixture
def store_path(tmp_path):
    operations = (
        AddNode(1, "gloves"),
        AddNode(2, "cart", ("blue",)),
        AddNode(3, "stapler"),
        AddEdge(1, "on", 2),
        SetProperty(2, "pose", Pose("map", (1.0, 2.0, 0.0))),
    )
    with Store(tmp_path / "graph.db") as store:
        store.commit(Update("apply", operations))
    return store.path


@pytest.fixture
def call_tool(store_path):
    """Call a tool of an in-process server that allows writes and has a scripted parser."""
    session = StoreSession(store_path, load_settings())
    session._models = create_scripted_pipeline(PROGRAMS).models
    server = create_server(session, allow_write=True)

    async def call(name, arguments):
        async with Client(server) as client:
            return await client.call_tool(name, arguments)

    yield lambda tool, **arguments: asyncio.run(call(tool, arguments))
    session.close()


def get_names(result):
    return [match["name"] for match in result.structured_content["matches"]]


def test_mcp_command_serves_read_only_tools_over_stdio_without_models(store_path, tmp_path):
    settings_path = tmp_path / "settings.yaml"
    parameters = {"store": str(store_path), "checkpoint": str(tmp_path / "missing")}
    settings_path.write_text(json.dumps({"/**": {"ros__parameters": parameters}}))
    arguments = ["-m", "spice_ros.cli", "mcp", "--settings", str(settings_path)]
    command = StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))

    async def run_client():
        async with Client(command) as client:
            tools = (await client.list_tools()).tools
            assert [tool.name for tool in tools] == ["ask", "query", "get_goal"]
            assert all(tool.annotations.read_only_hint and tool.output_schema for tool in tools)
            assert (await client.call_tool("tell", {"text": "The mug is here."})).is_error
            assert get_names(await client.call_tool("query", {"text": "mug"})) == []
            with Store(store_path) as writer:
                writer.commit(Update("apply", (AddNode(4, "mug"),)))
                assert get_names(await client.call_tool("query", {"text": "mug"})) == ["mug"]

    asyncio.run(run_client())


def test_mcp_command_rejects_allow_write_in_read_only_mode(tmp_path, capsys):
    (tmp_path / "settings.yaml").write_text("/**: {ros__parameters: {mode: read_only}}")
    assert main(["mcp", "--allow-write", "--settings", str(tmp_path / "settings.yaml")]) == 1
    assert "read_only" in capsys.readouterr().err


def test_ask_tool_returns_structured_answer_and_never_writes(call_tool):
    answer = call_tool("ask", question="Where are the gloves?").structured_content
    assert (answer["kind"], answer["values"]) == ("where", ["cart"])
    assert call_tool("ask", question="This is the lab.").structured_content["kind"] == "unknown"
    assert call_tool("query").structured_content["revision"] == 1


def test_get_goal_tool_returns_pose_of_holder(call_tool):
    goal = call_tool("get_goal", text="the gloves").structured_content
    assert goal["node_id"] == 1
    assert (goal["pose"]["frame_id"], goal["pose"]["position"]) == ("map", [1.0, 2.0, 0.0])


@pytest.mark.parametrize(
    ("tool", "arguments", "expected_message"),
    [
        ("get_goal", {"text": "stapler"}, "no pose is stored"),
        ("query", {"text": "a" * 201}, "200 characters"),
        ("query", {"limit": 201}, "less than or equal to 200"),
        ("tell", {"text": "a" * 100_000}, "characters"),
    ],
)
def test_tool_error_names_the_cause(call_tool, tool, arguments, expected_message):
    result = call_tool(tool, **arguments)
    assert result.is_error and expected_message in result.content[0].text


def test_tell_tool_keeps_current_room_and_releases_writer_lock(call_tool, store_path):
    call_tool("tell", text="This is the lab.")
    assert call_tool("tell", text="The mug is here.").structured_content["operations"]
    assert get_names(call_tool("query", predicate="in", target="lab")) == ["mug"]
    with Store(store_path) as store:
        assert "mug in lab" in format_edges(store.graph)


def test_tell_tool_fails_while_another_writer_holds_store(call_tool, store_path):
    with Store(store_path):
        result = call_tool("tell", text="This is the lab.")
        assert result.is_error and "Nothing was changed" in result.content[0].text
    assert call_tool("query").structured_content["revision"] == 1


def test_query_tool_follows_deleted_and_recreated_store(call_tool, store_path):
    assert call_tool("query").structured_content["total"] == 3
    for path in store_path.parent.glob("graph.db*"):
        path.unlink()
    assert "there is no store" in call_tool("query").content[0].text
    with Store(store_path) as store:
        store.commit(Update("apply", (AddNode(1, "mug"),)))
    assert get_names(call_tool("query")) == ["mug"]
