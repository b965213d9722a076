"""Chat templates against Jinja2, set up as transformers sets it up."""

import json
import random
import re
from datetime import datetime

import jinja2
import pytest
from jinja2.sandbox import ImmutableSandboxedEnvironment
from support.filter import Refusal, run_filter

# Python grumbles about the code that Jinja makes of odd expressions.
pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore:invalid escape")

VARIABLES = {
    "messages": [
        {"role": "system", "content": "  Be brief.\n"},
        {"role": "user", "content": "Héllo <wörld> 😀 'x' \"y\""},
        {"role": "assistant", "content": "<think>a</think>\n\nb", "calls": [{"name": "f"}]},
    ],
    "add_generation_prompt": True,
    "tools": None,
    "numbers": [3, 1, 2, 0],
    "words": ["b", "A", "c", ""],
    "table": {"z": 1, "a": [1.5, None, True], "é": {"k": "<\n\t\u0001\u007f>"}, "e": {}},
    "text": " a,b  c, ",
    "zero": 0,
    "half": 0.5,
    "nothing": None,
}


def raise_exception(message):
    raise jinja2.TemplateError(message)


def to_json(value, ensure_ascii=False, indent=None, separators=None, sort_keys=False):
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


JINJA = ImmutableSandboxedEnvironment(
    trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"], optimized=False
)
JINJA.filters["tojson"] = to_json
JINJA.globals["raise_exception"] = raise_exception
JINJA.globals["strftime_now"] = datetime(2025, 1, 6, 12).strftime


def render_each(cases):
    framed = [json.dumps(variables).encode() + b"\n" + source for source, variables in cases]
    answers = run_filter("text_tool", "render", framed)
    return [each if isinstance(each, Refusal) else each.decode() for each in answers]


def render(*sources):
    return render_each([(source.encode(), VARIABLES) for source in sources])


def jinja_gives(source):
    """None if Jinja fails."""
    try:
        return JINJA.from_string(source).render(VARIABLES)
    except Exception:
        return None


def assert_never_guessed(sources, least_share):
    """Each gives Jinja's text or is refused, and few that Jinja renders are refused."""
    wrong, rendered, possible = [], 0, 0
    for source, ours in zip(sources, render(*sources), strict=True):
        theirs = jinja_gives(source)
        possible += theirs is not None
        rendered += not isinstance(ours, Refusal)
        if not isinstance(ours, Refusal) and ours != theirs:
            wrong.append((source, ours, theirs))
    assert sorted(wrong, key=lambda each: len(each[0]))[:20] == []
    assert rendered >= least_share * possible > 0


def test_public_templates(shared_data):
    folder = shared_data / "llm" / "templates"
    cases = [json.loads(line) for line in (folder / "expected.jsonl").read_bytes().splitlines()]
    assert len(cases) == 126
    for save in (lambda source: source, lambda s: b"\xef\xbb\xbf" + s.replace(b"\n", b"\r\n")):
        given = [(save((folder / c["template"]).read_bytes()), c["context"]) for c in cases]
        for case, text in zip(cases, render_each(given), strict=True):
            assert isinstance(text, Refusal) == ("error" in case), (case["template"], text)
            assert text == case.get("output", case.get("error")), (case["template"], case["case"])


def test_damaged_public_templates(shared_data):
    rng, sources = random.Random(0), []
    for path in sorted((shared_data / "llm" / "templates").glob("*.jinja")):
        words = re.findall(r"\w+|\W", path.read_text())
        for _ in range(8):
            at = rng.randrange(len(words))
            sources.append("".join([*words[:at], rng.choice(words), *words[at + 1 :]]))
    assert_never_guessed(sources, 0.9)


SUPPORTED = r"""
{{ 1 + 2 * 3 ** 2 }} {{ -7 // 2 }} {{ -7 % 3 }} {{ 7 / 2 }} {{ 1e16 }} {{ 1e-5 }} {{ -2 ** 2 }}
{{ 1 < 2 < 3 }} {{ 'a' in text }} {{ 4 not in numbers }} {{ 'z' in table }} {{ not 1 == 2 }}
{{ 'a' ~ 1 ~ none ~ missing }} {{ 'a' + ' b '|trim + 'c' }} {{ 'ab' * 2 }} {{ [1] + [2] }}
{{ 1 if zero }}|{{ 1 if zero else 2 if half else 3 }} {{ zero or 'x' }} {{ half and [] }}
{{ numbers[-1] }} {{ numbers[::-1] }} {{ numbers[1:-1] }} {{ 'héllo'[1:4:2] }} {{ numbers[9] }}
{{ messages.0.role }} {{ messages[2]['calls'][0].name }} {{ table.missing is defined }}
{{ messages }} {{ table }} {{ (1,) }} {{ () }} {{ {'a': 1, 2: (3, 4)} }} {{ [missing] }}
{{ table|tojson }} {{ table|tojson(indent=2) }} {{ messages|tojson(ensure_ascii=true) }}
{{ table|tojson(sort_keys=true, separators=(',', ':')) }} {{ []|tojson(indent=4) }}
{{ '\x41\u00e9\101\n\'\q' "b" }} {{ "}}" }} {{ {'a': {'b': 1}}.a }}
{{ text.split() }} {{ text.split(',') }} {{ text.split(',', 1) }} {{ text.strip(' ,') }}
{{ text.lstrip() }}|{{ text.rstrip() }}|{{ text.replace(' ', '_', 2) }} {{ 'ab'.replace('', '-') }}
{{ text.startswith((' a', 'x')) }} {{ text.endswith('c') }} {{ '-'.join(words) }}
{{ 'élan vital'.title() }} {{ 'élan VITAL'|capitalize }} {{ 'é'|upper }} {{ 'É'.lower() }}
{{ table.get('q', 4) }} {{ table.keys()|list }} {{ table.values()|length }} {{ table|items|list }}
{{ words|sort }} {{ numbers|sort(reverse=true) }} {{ table|dictsort|map('first')|join }}
{{ messages|selectattr('role', 'equalto', 'user')|list }} {{ words|reject('eq', 'b')|join(',') }}
{{ messages|map(attribute='role')|join('/') }} {{ numbers|select('odd')|list }} {{ words|last }}
{{ missing|default('d') }} {{ zero|default('d', true) }} {{ missing|length }} {{ half|string }}
{{ '<' + ('>'|safe) }} {{ text|length }} {{ numbers|reverse|list }} {{ range(1, 9, 3)|list }}
{{ text is iterable }} {{ table is mapping }} {{ zero is false }} {{ true is number }}
{{ strftime_now('%d %b %Y, %A %-d %H:%M') }}
{% for k, v in table.items() if v %}{{ loop.index }}{{ k }}{{ loop.last }}{% endfor %}
{% for n in numbers %}{{ loop.previtem }}<{{ loop.nextitem }}>{{ loop.revindex }}{% endfor %}
{% for n in numbers %}{% if n == 1 %}{% continue %}{% elif n == 0 %}{% break %}{% endif %}{{ n }}{% endfor %}
{% for n in [] %}x{% else %}none{% endfor %}{% for n in missing %}x{% endfor %}
{% set a = 1 %}{% for n in numbers %}{{ a }}{% set a = a + n %}{{ a }}{% endfor %}{{ a }}
{% set ns = namespace(a=1) %}{% for n in numbers %}{% set ns.a = ns.a + n %}{% endfor %}{{ ns.a }}
{% set a, b = 1, 2 %}{% set c %} {{ a }}{{ b }} {% endset %}[{{ c }}]
{% macro f(n, end='.') %}{{ n }}{{ f(n - 1, end=end) if n else end }}{% endmacro %}{{ f(3) }}
{% for a in [1] %}[{{ zero }}{{ half }}]{% endfor %}{% set zero = 1 %}{% set half = half + 1 %}
{% for a in [1, 2] %}{% for b in [3] %}{{ loop.index }}{% endfor %}{{ loop.index }}{% endfor %}
""".strip().splitlines()  # noqa: E501


def test_supported_constructs():
    assert render(*SUPPORTED) == [jinja_gives(source) for source in SUPPORTED]


def test_generation_renders_its_body():
    assert render("a{% generation %}{{ zero }}{% endgeneration %}b") == ["a0b"]


def random_expression(rng, depth):
    atoms = [*VARIABLES, "missing", "0", "1", "2", "-1", "2.5", "true", "none", "''", "'a'", "'z'"]
    if depth == 0 or rng.random() < 0.15:
        return rng.choice([*atoms, "'role'", "','", "[]", "table.a", "messages[1].content"])
    filters = [
        "trim",
        "length",
        "tojson",
        "string",
        "safe",
        "list",
        "first",
        "last",
        "reverse",
        "sort",
        "dictsort",
        "items",
        "join",
        "join(B)",
        "default(B)",
        "default(B,true)",
        "select",
        "reject",
        "select('eq',B)",
        "selectattr(B)",
        "upper",
        "capitalize",
        "map('string')",
        "map(attribute=B)",
        "replace(B,C)",
        "tojson(indent=B)",
    ]
    tests = [
        "defined",
        "undefined",
        "none",
        "string",
        "mapping",
        "iterable",
        "sequence",
        "number",
        "integer",
        "float",
        "boolean",
        "true",
        "false",
        "odd",
        "callable",
        "eq(B)",
        "in(B)",
        "lt(B)",
        "divisibleby(B)",
    ]
    methods = [
        "strip()",
        "strip(B)",
        "split()",
        "split(B)",
        "split(B,C)",
        "startswith(B)",
        "endswith(B)",
        "items()",
        "keys()",
        "get(B)",
        "get(B,C)",
        "replace(B,C)",
        "join(B)",
        "title()",
        "role",
        "z",
    ]
    operators = ["+", "-", "*", "/", "//", "%", "~", "==", "!=", "<", ">=", "in", "and", "or"]
    form = rng.choice(
        [
            *[f"(A)|{rng.choice(filters)}"] * 4,
            *[f"A {rng.choice(operators)} B", f"(A) {rng.choice(operators)} (B)"] * 2,
            *[f"(A).{rng.choice(methods)}"] * 2,
            f"(A) is {rng.choice(tests)}",
            rng.choice(["not A", "-(A)", "A if B else C", "(A if B)", "range(A)|list"]),
            rng.choice(["[A, B]", "(A, B)", "{A: B }", "(A)[B]", "(A)[B:C]", "(A)[::B]"]),
        ]
    )
    depths = {"A": depth - 1, "B": depth // 2, "C": 0}
    return "".join(random_expression(rng, depths[c]) if c in depths else c for c in form)


@pytest.mark.parametrize("count", [1000, pytest.param(4000, marks=pytest.mark.full)])
def test_random_expressions(count):
    rng = random.Random(count)
    sources = ["{{ " + random_expression(rng, rng.randint(1, 3)) + " }}" for _ in range(count)]
    assert_never_guessed(sources, 0.8)


def random_body(rng, depth, in_loop=False):
    def tag(text):
        return (
            "{%"
            + rng.choice(["", "", "-", "+"])
            + f" {text} "
            + rng.choice(["", "", "-", "+"])
            + "%}"
        )

    def body(in_loop=in_loop):
        return random_body(rng, depth - 1, in_loop)

    def name():
        return rng.choice(["a", "b", "zero"])

    leaves = [
        lambda: "".join(rng.choices([" ", "\n", "\t", "\r\n", "x", "\u00a0", "}"], k=3)),
        lambda: "{{" + rng.choice(["", "-"]) + f" {name()} " + rng.choice(["", "-"]) + "}}",
        lambda: "{#" + rng.choice(["", "-", "+"]) + " note " + rng.choice(["", "-", "+"]) + "#}",
        lambda: tag(f"set {name()} = {name()} ~ 1"),
        lambda: tag(rng.choice(["break", "continue"])) if in_loop else "\n ",
    ]
    blocks = [
        lambda: tag(f"if {name()}") + body() + tag("else") + body() + tag("endif"),
        lambda: tag(f"for {name()} in [0, 1]") + body(True) + tag("endfor"),
        lambda: tag("for a in [0, 1] if b") + body(True) + tag("else") + body() + tag("endfor"),
        lambda: tag(f"set {name()}") + body(False) + tag("endset"),
        lambda: tag("macro f(a)") + body(False) + tag("endmacro") + body() + "{{ f(b) }}",
    ]
    choices = leaves * 2 + blocks if depth else leaves
    return "".join(rng.choice(choices)() for _ in range(rng.randint(0, 5)))


@pytest.mark.parametrize("count", [300, pytest.param(1000, marks=pytest.mark.full)])
def test_random_statements_and_white_space(count):
    rng = random.Random(count)
    assert_never_guessed([random_body(rng, 2) for _ in range(count)], 0.9)


REFUSED = {
    "{% include 'x' %}": "line 1, column 4: the statement 'include' is not supported",
    "a\n{% raw %}{% endraw %}": "line 2, column 4: the statement 'raw' is not supported",
    "{% for a in numbers recursive %}{% endfor %}": "'recursive' is not supported",
    "{{ text|wordwrap }}": "the filter 'wordwrap' is not supported",
    "{{ text is upper }}": "the test 'upper' is not supported",
    "{{ text.zfill(3) }}": "'zfill' is not supported",
    "{{ '%d' % 1 }}": "formatting a string",
    "{{ 2 ** 64 }}": "beyond 64 bits",
    "{{ 'ß'|upper }}": "not supported",
    "{{ range(*numbers) }}": "unpacking arguments is not supported",
    "{{ missing.role }}": "'missing' is undefined",
    "{{ 1 + 'a' }}": "'+' does not work on int and str",
    "{% if zero %}": "expected 'endif', but the template ends",
    "{{ 'a }}": "this string is never closed",
    "{% break %}": "outside a loop",
    "{{ {(1, words): 1} }}": "a list cannot be a key",
    "{{ table.keys() == table.keys() }}": "comparing a",
    "{{ words|select|last }}": "'last' does not work on generator",
    "{% set g = words|select %}{{ g|first }}{{ g|list }}": "a second pass",
}

ENDLESS = {
    "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}": "levels of nesting",
    "{% macro f(n) %}{{ f(n - 1) ~ f(n - 1) if n }}{% endmacro %}{{ f(50) }}": "may never end",
    "{% set r = range(99999) %}{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}": "never",
    "{% set n = namespace(s='a') %}{% for a in range(99) %}{% set n.s = n.s ~ n.s %}{% endfor %}": (
        "bytes of output"
    ),
    "{% set n = namespace(l=[]) %}{% for a in range(99) %}{% set n.l = [n.l, n.l] %}{% endfor %}"
    "{{ n.l }}": "may never end",
    "{% set n = namespace(l=[]) %}{% for a in range(9999) %}{% set n.l = [n.l] %}{% endfor %}"
    "{{ n.l|tojson }}": "levels of nesting",
    "{{ range(10 ** 9)|length }}": "a range may have 100000 numbers",
    "{{ 'a' * 10 ** 18 }}": "may never end",
    "{{ " + "(" * 9999: "nested more than 100 deep",
    "{% if 1 %}" * 9999: "nested more than 100 deep",
    "{{ 1" + " + 1" * 99999 + " }}": "levels of nesting",
    "".join(f"{{{{ a{i} }}}}" for i in range(9999)): "more than 1024 variables",
    "x" * (2**20 + 1): "the limit is 1048576",
}


@pytest.mark.parametrize("cases", [REFUSED, ENDLESS], ids=["unsupported", "endless"])
def test_refusals(cases):
    for (source, reason), answer in zip(cases.items(), render(*cases), strict=True):
        assert isinstance(answer, Refusal), source[:80]
        assert reason in answer, source[:80]


def test_source_that_is_not_utf8():
    assert render_each([(b"a\nb\xff", {})]) == ["line 2, column 2: expected UTF-8"]


def test_a_long_conversation_is_within_the_limits(shared_data):
    source = (shared_data / "llm" / "templates" / "Qwen-Qwen3-0.6B.jinja").read_bytes()
    turn = [{"role": role, "content": "word " * 100} for role in ("user", "assistant")]
    variables = {"messages": turn * 1000, "add_generation_prompt": True}
    assert render_each([(source, variables)]) == [
        JINJA.from_string(source.decode()).render(variables)
    ]
