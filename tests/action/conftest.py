import pytest

from tests.support.workflow import hosted


@pytest.fixture
def workflow(project):
    with hosted(project) as workflow:
        yield workflow


@pytest.fixture
def github(workflow):
    return workflow.github


@pytest.fixture
def gated(project):
    """Three passing cases, recorded on main, and a branch to change."""
    project.suite(["a", "b", "c"], trials={"baseline": 1})
    project.record_on_main()
    return project


@pytest.fixture
def results(project):
    """The inputs that compare two passing cases, committed on main. It is the quickest way to a verdict."""
    for file in ("before.json", "now.json"):
        project.write(file, {"a": "pass", "b": "pass"})
    project.commit()
    project.branch()
    project.write("notes.txt", "a change")
    return {"mode": "compare", "baseline": "before.json", "candidate": "now.json"}
