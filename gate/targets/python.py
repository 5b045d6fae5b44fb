"""`python: module:function`."""

from pydantic import JsonValue

from gate.model.answer import Answer, Returned
from gate.model.config import Setup
from gate.model.environment import Environment
from gate.model.reading import Reading
from gate.model.replay import Tape
from gate.process.function import FunctionSpec, RemoteFunction
from gate.targets.results import ResultTarget
from gate.targets.served import naming_mistakes, replay_settings


class PythonTarget(ResultTarget):
    def __init__(self, setup: Setup, environment: Environment) -> None:
        super().__init__(setup, environment)
        target = setup.target
        assert target.python is not None
        spec = FunctionSpec(
            target.python,
            setup.timeout,
            target.params,
            target.isolation,
            target.reset,
            replay_settings(setup, environment),
            import_path=target.import_path,
        )
        self._function = RemoteFunction(spec, environment)

    async def result(self, case_input: JsonValue, tape: Tape | None = None) -> Returned:
        with naming_mistakes(self.setup):
            return await self._function.call(case_input, tape=tape)

    async def play(self, case_input: JsonValue, tape: Tape) -> Answer:
        await self._pace.wait()
        return await self._answer(await self.result(case_input, tape))

    async def close(self) -> None:
        await self._function.close()

    @property
    def reading(self) -> Reading:
        return self._function.reading
