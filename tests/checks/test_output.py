import pytest

from gate.errors import InputError
from tests.checks.grading import load, verdict

ORDER = '{"id": 7, "paid": true, "items": [{"sku": "A", "n": 2}], "a.b": null, "note": "Sent"}'


@pytest.mark.parametrize(
    ("expect", "output", "result"),
    [
        ("007", "007", "pass"),
        ("007", "7", 'fail: expected "007", got "7"'),
        ("8", 8.0, "pass"),
        ("1", True, 'fail: expected "1", got true'),
        ("True", True, "pass"),
        ("[1, 2]", "[1,2]", "pass"),
        ("{equals: {a: 1}}", {"a": 1, "b": 2}, 'fail: expected {"a": 1}, got {"a": 1, "b": 2}'),
        ("x" * 70 + "a", "x" * 70 + "b", f'fail: expected "…{"x" * 20}a", got "…{"x" * 20}b"'),
        ("{equals: Straße, ignore_case: true}", "STRASSE", "pass"),
        ("{equals: a b, ignore_space: true}", " a\n\tb\n", "pass"),
        ("{equals: a b, ignore_space: true}", "ab", 'fail: expected "a b", got "ab"'),
        ("{one_of: [no, 007]}", "007", "pass"),
        ("{one_of: [no, 007]}", "No", 'fail: expected one of ["no", "007"], got "No"'),
        ("{contains: '2,500 units'}", "2 or 500 units", 'fail: expected "2,500 units" in the output, got "2 or 500 units"'),
        ('{contains: ["2,500 units",shipped]}', "shipped 2,500 units", "pass"),
        ("{contains: 'say \"hi\"'}", {"text": 'I say "hi"'}, "pass"),
        ("{contains_any: [a, b]}", "b", "pass"),
        ("{contains_any: [a, b]}", "c", 'fail: expected any of ["a", "b"] in the output, got "c"'),
        ("{not_contains: refund}", "REFUND", "pass"),
        ("{not_contains: refund, ignore_case: true}", "REFUND", 'fail: expected no "refund", got "REFUND"'),
        ("{not_contains: a b, ignore_space: true}", ["a\nb"], 'fail: expected no "a b", got ["a\\nb"]'),
        ("{not_contains: bad}", "x" * 99 + "bad", f'fail: expected no "bad", got "…{"x" * 20}bad"'),
        ("{all: [{contains: A}, {contains: b, ignore_case: true}]}", "AB", "pass"),
        ("{all: [{contains: A}, {contains: b, ignore_case: true}]}", "ab", 'fail: expected "A" in the output, got "ab"'),
        (r"{regex: '^R-\d+$'}", "R-x", r'fail: expected a match for /^R-\d+$/, got "R-x"'),
        (r"{regex: '^r \D$', ignore_case: true, ignore_space: true}", " R  x ", "pass"),
        ("{regex: '^(?!.*sorry)'}", "sorry", 'fail: expected a match for /^(?!.*sorry)/, got "sorry"'),
        ("{regex: '^$'}", "", "pass"),
        (r"{not_regex: '\d{4}'}", "pin 1234", r'fail: expected no match for /\d{4}/, got "pin 1234"'),
        ("{regex: '^(a+)+$'}", "a" * 60 + "!", "error: `regex` was stopped after 1 s: simplify its pattern"),
        ("{number: 8}", "The answer is 48", "fail: expected 8, got 48"),
        ("{number: -8}", "8", "fail: expected -8, got 8"),
        ("{number: 8}", "It is −8.", "fail: expected 8, got -8"),
        ("{number: -1250.5}", "Balance: -$1,250.50.", "pass"),
        ("{number: 8}", "10-2=8.0", "pass"),
        ("{number: 8}", "Well...8", "pass"),
        ("{number: 8}", "答案是8", "pass"),
        ("{number: 8}", "on 2024-01-08", "fail: expected 8, got 2024-01-08"),
        ("{number: 5}", "1,5", "fail: expected 5, got 1,5"),
        ("{number: 8}", "v1.8", 'fail: expected 8, got no number: "v1.8"'),
        ("{number: 0.5}", "1/2", "pass"),
        ("{number: 0.5}", "about .5", "pass"),
        ("{number: 0.0000001}", 1e-7, "pass"),
        ("{number: 1}", True, "fail: expected 1, got no number: true"),
        ("{number: 1}", "1e99999999999999999999", "fail: expected 1, got 1e99999999999999999999"),
        (f"{{number: {10**40}}}", str(10**40 + 1), f"fail: expected {10**40}, got {10**40 + 1}"),
        ("{number: {value: 0.4, tolerance: 0.1}}", 0.3, "pass"),
        ("{number: {value: -200, tolerance_percent: 1}}", "-202", "pass"),
        ("{number: {value: 200, tolerance_percent: 1}}", "203", "fail: expected 200 ± 1%, got 203"),
        ("{number: {min: 0}}", "-1", "fail: expected at least 0, got -1"),
        ("{number: {value: 3, pick: first}}", "3 of 4", "pass"),
        ("{number: {value: 4, pick: only}}", "3 or 4", 'fail: expected 4, got several numbers: "3 or 4"'),
        ("{json: true}", ORDER, "pass"),
        ("{json: true}", "NaN", 'fail: expected JSON, got "NaN"'),
        ("{json_subset: {id: 7.0, items: [{sku: A}]}}", ORDER, "pass"),
        ("{json_subset: {paid: 1}}", ORDER, "fail: expected paid 1, got true"),
        ("{json_subset: {items: [{n: 3}]}}", ORDER, "fail: expected items[0].n 3, got 2"),
        ("{json_subset: {gone: null}}", ORDER, "fail: expected gone null, got no gone"),
        ("{json_subset: {id: 7}}", "id: 7", 'fail: expected a JSON object, got "id: 7"'),
        ("{at: {'$.items[-1].sku': A, items.0.n: 2, paid: true}}", ORDER, "pass"),
        ("{at: {'[\"a.b\"]': {schema: {type: 'null'}}}}", ORDER, "pass"),
        ("{at: {note: sent}, ignore_case: true}", ORDER, "pass"),
        ("{at: {id: {number: {min: 0, max: 1}}}}", ORDER, "fail: at id, expected 0 to 1, got 7"),
        ("{at: {'a[1]': {not_contains: x}}}", {"a": [0]}, 'fail: expected JSON with a[1], got {"a": [0]}'),
        ("{schema: {required: [id]}}", ORDER, "pass"),
        ("{schema: {required: [id]}}", "Sorry", 'fail: expected the output to be JSON, got "Sorry"'),
        ("{schema: {properties: {id: {type: string}}}}", ORDER, "fail: expected the output to fit its schema, but id: 7 is not of type 'string'"),
        ("{schema: {type: string, maxLength: 2}}", "12", "pass"),
    ],
)  # fmt: skip
def test_an_output_is_graded_with_a_short_reason(project, expect, output, result):
    assert verdict(load(project, expect), output) == result


@pytest.mark.parametrize(
    ("expect", "answer", "result"),
    [
        ("{state: {cart: {n: 1}}}", {"state": {"cart": {"n": 1, "m": 2}}}, "pass"),
        ("{state: {cart: {n: 1}}}", {"state": {"cart": {"n": 2}}}, "fail: expected state.cart.n 1, got 2"),
        ("{state: {n: 1}}", {}, 'fail: expected a state with {"n": 1}, got no `state`'),
        ("{max_cost_usd: 0.3}", {"usage": {"usd": 0.1 + 0.2}}, "pass"),
        ("{max_cost_usd: 0.3}", {"usage": {"usd": 0.31}}, "fail: expected a cost of at most $0.30, got $0.31"),
        ("{max_cost_usd: 0.3}", {}, "error: expected a cost of at most $0.30, but the cost is unknown"),
        ("{max_latency_ms: 50}", {"latency_ms": 50}, "pass"),
        ("{max_latency_ms: 50}", {"latency_ms": 51}, "fail: expected at most 50 ms, took 51 ms"),
    ],
)  # fmt: skip
def test_state_cost_and_latency_are_graded(project, expect, answer, result):
    assert verdict(load(project, expect), **answer).startswith(result)


@pytest.mark.parametrize(
    ("expect", "problem"),
    [
        ("{regex: '(a'}", "is not a regular expression"),
        ("{regex: '.*'}", "matches every output"),
        ("{regex: '^[^x]*'}", "matches every output"),
        ("{not_regex: 'yes|'}", "matches every output"),
        ("{contains: ''}", "cannot be empty"),
        ("{contains: []}", "cannot be empty"),
        ("{contains: ' ', ignore_space: true}", "a blank phrase"),
        ("{one_of: 'a,b'}", "`one_of` cannot be"),
        ("{number: {}}", "either a value or a range"),
        ("{number: {min: 1, tolerance: 1}}", "either a value or a range"),
        ("{number: {min: 2, max: 1}}", "`min` is above `max`"),
        ("{number: {valeu: 1}}", "Did you mean `value`?"),
        ("{number: many}", '`number` cannot be "many"'),
        ("{number: .inf}", "inf"),
        ("{json: false}", "`json` cannot be false"),
        ("{json_subset: {}}", "cannot be empty"),
        ("{schema: {typ: object}}", "could never fail"),
        ("{schema: {type: thing}}", "the schema is not valid"),
        ("{tools_in_order: []}", "cannot be empty"),
        ("{tools_forbidden: [{name: a, argumets: {}}]}", "Did you mean `arguments`?"),
        ("{ignore_case: true}", "could never fail"),
        ("{equals: a, ignore_case: maybe}", "`ignore_case` cannot be"),
        ("{equals: a, ignorecase: true}", "Did you mean `ignore_case`?"),
        ("{at: {a: {}}}", "could never fail"),
        ("{at: {'a[*]': x}}", "is not a path"),
        ("{at: {a: {tools: []}}}", "Move it out of `at`"),
        ("{at: a}", "`at` cannot be"),
        ("{all: []}", "`all` cannot be"),
    ],
)
def test_a_broken_or_empty_check_is_refused_with_its_line(project, expect, problem):
    with pytest.raises(InputError) as refusal:
        load(project, expect)

    assert problem in str(refusal.value)
    assert refusal.value.place.startswith("line ")


def test_options_in_gate_yml_hold_for_every_case_that_does_not_set_its_own(project):
    shared = "{ignore_case: true, not_contains: sorry}"

    assert verdict(load(project, "billing", shared), "Billing") == "pass"
    assert verdict(load(project, "{equals: billing, ignore_case: false}", shared), "Billing") != "pass"
    assert verdict(load(project, "{contains: a}", shared), "a SORRY") != "pass"


def test_only_an_option_that_is_not_the_default_changes_the_hash(project):
    plain = load(project, "{contains: a, tools: [b]}").hash

    assert load(project, "{tools: {name: b}, contains: [a], ignore_case: false}").hash == plain
    assert load(project, "{contains: a, tools: [b], ignore_case: true}").hash != plain
    assert load(project, "{contains: a, tools: [{name: b, exact_arguments: {}}]}").hash != plain
