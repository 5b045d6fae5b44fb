# SP-R3 is an exception to a rule that this catalogue lacks, so every command refuses it before any call.
cases: ../cases/decisions.yml
fixtures: ../fixtures
rules: rules.json
target: {python: controller:run}
