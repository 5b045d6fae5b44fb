"""A target for tests. It is copied into each project as agent.py.

It answers from answers.json beside it, unless the file that WORLD names says otherwise: that file stands for
a model or a service, which both sides share. A list gives one answer a call, and its last one repeats.
"""

import fcntl
import json
import os
import time
from pathlib import Path

HERE = Path(__file__).parent


class HttpError(Exception):
    def __init__(self, status_code):
        super().__init__(f"HTTP {status_code}")
        self.status_code = status_code


def run(question, answers="answers.json"):
    own = json.loads((HERE / answers).read_text(encoding="utf-8"))
    world = json.loads(Path(os.environ["WORLD"]).read_text(encoding="utf-8"))
    answer = world.get(question, own.get(question, question))
    earlier = _log_call([str(HERE), answers, question])
    if isinstance(answer, list):
        answer = answer[min(earlier, len(answer) - 1)]
    return _act(answer[1:]) if isinstance(answer, str) and answer.startswith("!") else answer


def _log_call(call):
    line = json.dumps(call) + "\n"
    with open(os.environ["CALL_LOG"], "a+", encoding="utf-8") as log:
        fcntl.flock(log, fcntl.LOCK_EX)
        log.seek(0)
        earlier = log.readlines().count(line)
        log.write(line)
    return earlier


def _act(action):
    if action == "hang":
        time.sleep(600)
    if action == "exit":
        os._exit(7)
    if action == "network":
        raise ConnectionRefusedError("the model's host refused the connection")
    if action.isdigit():
        raise HttpError(int(action))
    raise ValueError("the agent broke")
