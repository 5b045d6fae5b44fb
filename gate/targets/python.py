"""`python: module:function`."""

from pydantic import JsonValue

from gate.errors import InputError
from gate.model.answer import Returned
from gate.model.config import Setup
from gate.model.environment import Environment
from gate.model.reading import Reading
from gate.process.function import FunctionSpec, MissingFunctionError, RemoteFunction
from gate.targets.results import ResultTarget


class PythonTarget(ResultTarget):
    def __init__(self, setup: Setup, environment: Environment) -> None:
        super().__init__(setup, environment)
        target = setup.target
        assert target.python is not None
        spec = FunctionSpec(target.python, setup.timeout, target.params, target.isolation, target.reset)
        self._function = RemoteFunction(spec, environment)

    async def result(self, case_input: JsonValue) -> Returned:
        try:
            return await self._function.call(case_input)
        except MissingFunctionError as error:
            fix = "Write `module:function`. The module is imported from the folder of gate.yml."
            raise InputError(
                file=self.setup.config_label, place="target", problem=str(error), fix=fix
            ) from None

    async def close(self) -> None:
        await self._function.close()

    @property
    def reading(self) -> Reading:
        return self._function.reading
