"""The call that the bare script, pydantic-evals and the Python targets all make."""

import os
from functools import cache

import aiohttp


@cache
def session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession()


async def ask(question: str) -> str:
    body = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": question}]}
    async with session().post(f"{os.environ['MODEL_URL']}/chat/completions", json=body) as response:
        response.raise_for_status()
        return str((await response.json())["choices"][0]["message"]["content"])
