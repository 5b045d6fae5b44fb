"""Mode `record` with tools that are replayed."""


def test_new_tool_recordings_are_proposed_with_the_baseline(gated, workflow, github):
    gated.git("checkout", "--quiet", "main")
    gated.write("echo.py", "def tool(text):\n    return text\n\ndef run(text):\n    return tool(text)\n")
    gated.configure(target={"python": "echo:run", "replay": {"tools": ["echo:tool"]}})
    job = workflow.job(workflow.push())

    assert job.run(mode="record").exit_code == 0

    (pull,) = github.pulls.values()
    assert github.git("diff", "--name-only", "main", pull.branch).split() == [
        "baseline.json",
        "recordings.json",
    ]
    assert job.git("status", "--porcelain") == ""
