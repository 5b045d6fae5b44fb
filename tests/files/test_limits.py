"""Past a limit comes a clear refusal, under a cap on memory and processor time."""

import io
import resource
import sys
import zipfile

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on address space")


def capped():
    resource.setrlimit(resource.RLIMIT_AS, (600 * 2**20,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


def alias_bomb():
    levels = [f"- &l{n} [{', '.join([f'*l{n - 1}'] * 9)}]" for n in range(1, 12)]
    return "\n".join(["- &l0 [x]", *levels])


def entity_bomb():
    levels = "".join(f'<!ENTITY e{n} "{f"&e{n - 1};" * 9}">' for n in range(1, 12))
    return f'<!DOCTYPE t [<!ENTITY e0 "x">{levels}]><testsuite><testcase name="&e11;"/></testsuite>'


def zip_bomb():
    packed = io.BytesIO()
    with (
        zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("header.json", "w") as member,
    ):
        for _ in range(300):
            member.write(bytes(2**20))
    return packed.getvalue()


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("c.yml", alias_bomb, "its aliases expand"),
        ("c.yml", lambda: "[" * 50_000, "c.yml"),
        ("c.yml", lambda: "[" * 200 + "]" * 200, "nested more than 100 deep"),
        ("c.json", lambda: "[" * 50_000, "nested more than 100 deep"),
        ("c.json", lambda: "[" + "9" * 50_000 + "]", "too long"),
        ("c.xlsx", zip_bomb, "unpacked, it is over the limit of 256 MB"),
        ("c.csv", None, "over the limit of 256 MB"),
        ("results", zip_bomb, "unpacked, it is over the limit of 256 MB"),
        ("results", entity_bomb, "declares entities"),
        ("results", lambda: '{"a":' * 500_000, "nested more than 100 deep"),
    ],
)
def test_a_file_past_a_limit(project, name, make, message):
    project.write("gate.yml", {"cases": name, "target": {"python": "agent:run"}})
    with project.write(name, make() if make else "").open("ab") as file:
        if not make:
            file.truncate(4 * 2**30)  # sparse, so it takes no space
    arguments = ["compare", "--baseline", name, "--candidate", name] if name == "results" else ["record"]

    gate = project.start(*arguments, preexec_fn=capped)

    errors = gate.communicate(timeout=120)[1]
    assert (gate.returncode, "Traceback" in errors) == (2, False)
    assert message in errors
