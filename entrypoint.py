"""What the action's container runs: `gate github`."""

from gate.cli import main

if __name__ == "__main__":
    main(["github"], prog_name="gate")
