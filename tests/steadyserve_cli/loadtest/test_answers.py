"""Streams in the shapes of each server, fed whole and a byte at a time."""

import json

import pytest

from steadyserve_cli.loadtest.answers import Answer, Failure


def events(*records):
    return "".join(f"data: {each if isinstance(each, str) else json.dumps(each)}\n\n" for each in records)


def lines(*records):
    return "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in records)


def chat(finish_reason=None, **delta):
    return {
        "object": "chat.completion.chunk",
        "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}],
    }


# What comes before the content, the first content, and the end. `None` where the format marks no end.
STREAMS = {
    "chat": (": ping\n\n" + events(chat(role="assistant", content="")), events(chat(content="a")), events("[DONE]")),
    "chat without DONE": ("retry: 5\n\n", events(chat(reasoning_content="a")), events(chat("stop"), {"choices": []})),
    "a tool call": (events(chat(content=None)), events(chat(tool_calls=[{"index": 0}])), events(chat("tool_calls"))),
    "CRLF": (": ping\r\n\r\n", events(chat(content="a")).replace("\n", "\r\n"), "data: [DONE]"),
    "completions": ("", events({"choices": [{"text": 'the "error"'}]}), events("[DONE]")),
    "messages": (
        events({"type": "message_start", "message": {"content": []}}, {"type": "ping"}),
        events({"type": "content_block_delta", "delta": {"text": "a"}}),
        events({"type": "message_stop"}),
    ),
    "responses": (
        events({"type": "response.created", "response": {"error": None}}),
        events({"type": "response.output_text.delta", "delta": "a"}),
        events({"type": "response.completed"}),
    ),
    "TGI": ("", events({"token": {"text": "a"}, "generated_text": None}), events({"token": {}, "generated_text": "a"})),
    "LMI": ("\n", lines({"token": {"text": "é"}}), lines({"token": {}, "details": {"finish_reason": "length"}})),
    "LMI's one document": ('{"generated_text": "', "a", '"}'),
    "llama.cpp": ("", events({"content": "a", "stop": False}), events({"content": "", "stop": True})),
    "Ollama": (lines({"response": "", "done": False}), lines({"response": "a", "done": False}), lines({"done": True})),
    "a record over two lines": ("", 'data: {"words":\ndata: ["a"]}\n\n', None),
    "tokens of the user's own": ("", events({"token": "a"}), None),
    "Triton": ("", events({"text_output": "a"}), None),
    "text in events": ("event: ping\ndata: 1\n\n", "data: a\n\n", None),
    "plain text": (" ", "dates are sweet", None),
    "a model's own error": ("", lines({"error": 0.03}), None),
}


def feed(answer, text, size):
    data = text.encode()
    return sum(answer.add(data[at : at + size]) for at in range(0, len(data), size)) > 0


@pytest.mark.parametrize("size", [1, 1000])
@pytest.mark.parametrize("name", STREAMS)
def test_only_content_counts_and_a_stream_must_reach_its_end(name, size):
    (before, content, end), answer = STREAMS[name], Answer()
    assert (feed(answer, before, size), feed(answer, content, size)) == (False, True)
    if end is not None:
        with pytest.raises(Failure, match="cut short"):
            answer.end()
        feed(answer, end, size)
    answer.end()


@pytest.mark.parametrize(
    ("text", "message", "busy"),
    [
        (events({"error": {"message": "it died", "code": 500}}, "[DONE]"), "it died", False),
        (events({"error": {"message": "the queue is full", "code": 503}}), "is full", True),
        (events({"object": "error", "message": "too long", "code": 400}), "too long", False),
        (events({"error": "Model is overloaded", "error_type": "overloaded"}), "overloaded", True),
        (events(chat(content="a"), chat("abort"), "[DONE]"), "abort", False),
        (events({"text": "", "meta_info": {"finish_reason": {"type": "abort"}}}), "abort", False),
        ("event: error\ndata: it died\n\n", "it died", False),
        ('error: {"code": 500, "message": "it died"}\n\n', "it died", False),
        (lines({"token": {"text": "a"}}, {"token": {}, "details": {"finish_reason": "error"}}), "error", False),
        (lines({"error": "it died"}), "it died", False),
        (events({"text_output": "a"}) + 'data: {"text_out', "cut short", False),
    ],
)
@pytest.mark.parametrize("streamed", [True, False])
def test_what_a_server_reports_after_its_200(text, message, busy, streamed):
    answer = Answer()
    with pytest.raises(Failure, match=message) as raised:
        (feed(answer, text, 1), answer.end()) if streamed else answer.whole(text.encode())
    assert raised.value.busy == busy
