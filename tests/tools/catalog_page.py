"""Write docs/catalog.md from the shipped rules: python tests/tools/catalog_page.py"""

from pathlib import Path

from failclass._catalog import catalog
from failclass._rule import NEVER_BLAMED, usual_verdict

PAGE = Path(__file__).parents[2] / "docs" / "catalog.md"
HEAD = """\
# The catalog

Generated from [rules/](../rules) by `python tests/tools/catalog_page.py`. The files there hold each
rule's conditions and examples; [Rules](rules.md) explains the fields.
"""


def row(rule):
    notes = ["host-bound"] * rule.host_bound + ["capped"] * rule.capped
    blamed = rule.role not in NEVER_BLAMED
    verdict = ", ".join([usual_verdict(rule).value, *notes]) if blamed else ""
    programs = [rule.source, *(table.source.partition(",")[0] for table in rule.regex_tables)]
    source = ", ".join(dict.fromkeys(filter(None, programs)))
    cells = [f"`{rule.id}`", rule.role, rule.category if blamed else "", verdict, rule.hint, source]
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def render():
    lines = [HEAD]
    for topic, rules in catalog().topics.items():
        lines += [f"## {topic}\n", "| id | role | category | verdict | what to do | source |"]
        lines += ["| --- " * 6 + "|", *map(row, rules), ""]
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
