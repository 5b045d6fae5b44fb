"""A scripted server on loopback. It speaks the three model APIs, and plays a service at any other path.

    with ModelServer(lambda asked: asked.user.upper()) as server:
        settings = server.connection("anthropic")

A script is a function of the request, a list of replies whose last one repeats, or one reply.
A reply is text, a `Say`, a `Raw`, `DROP` or `HANG`.
"""

import contextlib
import json
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

APIS = ("openai", "openai-responses", "anthropic")
_PATHS = dict(zip(("/chat/completions", "/responses", "/messages"), APIS, strict=True))
DROP = object()
HANG = object()


@dataclass
class Say:
    """A model's reply. `calls` are pairs of a tool's name and its arguments."""

    text: str = ""
    calls: tuple = ()
    stop: str = "normal"
    input_tokens: int = 10
    """The cached ones included."""
    cached_tokens: int = 0
    output_tokens: int = 5


@dataclass
class Raw:
    """A body that is not text or bytes is sent as JSON."""

    status: int = 200
    body: object = ""
    headers: dict = field(default_factory=dict)


def error(status, message="It went wrong", headers=None, **details):
    return Raw(status, {"type": "error", "error": {"message": message, **details}}, headers or {})


@dataclass
class Asked:
    path: str
    headers: dict
    """With names in lower case."""
    body: object
    at: float

    @property
    def api(self):
        return next((api for end, api in _PATHS.items() if self.path.partition("?")[0].endswith(end)), None)

    @property
    def messages(self):
        messages = self.body.get("messages") or self.body["input"]
        return [{"role": "user", "content": messages}] if isinstance(messages, str) else messages

    @property
    def system(self):
        return (
            self.body.get("system") or self.body.get("instructions") or next(iter(self._said("system")), None)
        )

    @property
    def user(self):
        """The user's last message."""
        return self._said("user")[-1]

    @property
    def tool_results(self):
        blocks = [
            block
            for each in self.messages
            if isinstance(each.get("content"), list)
            for block in each["content"]
        ]
        outputs = [each["output"] for each in self.messages if each.get("type") == "function_call_output"]
        return self._said("tool") + outputs + [block["content"] for block in blocks if "tool_use_id" in block]

    def _said(self, role):
        contents = (each.get("content") for each in self.messages if each.get("role") == role)
        return [content for content in contents if isinstance(content, str)]


class ModelServer:
    def __init__(self, script=lambda asked: asked.user, tls=None):
        self.script = script
        self.requests = []
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.owner = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def connection(self, api="openai", **settings):
        """The settings of a model, for gate.yml."""
        base_url = self.url if api == "anthropic" else f"{self.url}/v1"
        return {"api": api, "name": "scripted", "base_url": base_url, **settings}

    def reply_to(self, asked):
        with self._lock:
            self.requests.append(asked)
            reply = self.script
            if isinstance(reply, list):
                reply = reply.pop(0) if len(reply) > 1 else reply[0]
        reply = reply(asked) if callable(reply) else reply
        if reply is HANG:
            self._closing.wait()
        if reply in (HANG, DROP):
            return None
        if isinstance(reply, Raw):
            return reply
        if asked.api is None:
            return Raw(body=reply)
        say = Say(reply) if isinstance(reply, str) else reply
        return Raw(body=reply_body(asked.api, say, asked.body["model"]))


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = self.server.owner.reply_to(Asked(self.path, headers, body, time.monotonic()))
        if reply is None:
            self.close_connection = True
        else:
            self._send(reply)

    def _send(self, reply):
        plain = isinstance(reply.body, str | bytes)
        content = reply.body if plain else json.dumps(reply.body)
        content = content.encode() if isinstance(content, str) else content
        usual = {
            "content-type": "text/plain" if plain else "application/json",
            "content-length": len(content),
        }
        self.send_response(reply.status)
        for name, value in (usual | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


def reply_body(api, say, model="scripted"):
    return {"id": "reply_1", "model": model} | _BODIES[api](say)


def _chat(say):
    refused = say.stop == "refused"
    message = {
        "role": "assistant",
        "content": None if refused else say.text or None,
        "refusal": say.text if refused else None,
    }
    if say.calls:
        message["tool_calls"] = [
            {
                "id": f"call_{n}",
                "type": "function",
                "function": {"name": name, "arguments": _spelled(arguments)},
            }
            for n, (name, arguments) in enumerate(say.calls)
        ]
    reason = "length" if say.stop == "truncated" else "tool_calls" if say.calls else "stop"
    usage = {
        "prompt_tokens": say.input_tokens,
        "completion_tokens": say.output_tokens,
        "total_tokens": say.input_tokens + say.output_tokens,
        "prompt_tokens_details": {"cached_tokens": say.cached_tokens},
    }
    choice = {"index": 0, "message": message, "finish_reason": reason}
    return {"object": "chat.completion", "created": 1, "choices": [choice], "usage": usage}


def _response(say):
    part = {"type": "output_text", "text": say.text, "annotations": []}
    if say.stop == "refused":
        part = {"type": "refusal", "refusal": say.text}
    message = {
        "type": "message",
        "id": "msg_1",
        "role": "assistant",
        "status": "completed",
        "content": [part],
    }
    calls = [
        {"type": "function_call", "call_id": f"call_{n}", "name": name, "arguments": _spelled(arguments)}
        for n, (name, arguments) in enumerate(say.calls)
    ]
    usage = {
        "input_tokens": say.input_tokens,
        "output_tokens": say.output_tokens,
        "total_tokens": say.input_tokens + say.output_tokens,
        "input_tokens_details": {"cached_tokens": say.cached_tokens, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    cut = say.stop == "truncated"
    return {
        "object": "response",
        "created_at": 1,
        "status": "incomplete" if cut else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
        "output": [
            {"type": "reasoning", "id": "rs_1", "summary": []},
            *([message] if say.text else []),
            *calls,
        ],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": usage,
    }


def _message(say):
    thinking = {"type": "thinking", "thinking": "Let me see.", "signature": "signed"}
    calls = [
        {"type": "tool_use", "id": f"call_{n}", "name": name, "input": arguments}
        for n, (name, arguments) in enumerate(say.calls)
    ]
    reasons = {"truncated": "max_tokens", "refused": "refusal", "normal": "tool_use" if calls else "end_turn"}
    usage = {
        "input_tokens": say.input_tokens - say.cached_tokens,
        "cache_read_input_tokens": say.cached_tokens,
        "output_tokens": say.output_tokens,
    }
    content = [thinking, *([{"type": "text", "text": say.text}] if say.text else []), *calls]
    return {
        "type": "message",
        "role": "assistant",
        "content": content,
        "stop_reason": reasons[say.stop],
        "usage": usage,
    }


def _spelled(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


_BODIES = dict(zip(APIS, (_chat, _response, _message), strict=True))
